"""Each kind of column gets its terms here, in the one module that lists the kinds of term."""

from collections import Counter
from collections.abc import Iterator, Sequence

from separatrix.io.dates import only_dates
from separatrix.io.kinds import Kind
from separatrix.io.notation import PLAIN, notation_of
from separatrix.io.numerals import has_percentages
from separatrix.io.table import Table, TableError
from separatrix.io.words import UNICODE_WORDS
from separatrix.runtime.arrays import Indices, Matrix
from separatrix.tabular.cells import TableCells, count_words
from separatrix.terms.base import Order, Term, feature_matrix
from separatrix.terms.cells import Input
from separatrix.terms.curves import CurveTerm
from separatrix.terms.exposure import ExposureTerm
from separatrix.terms.levels import LevelTerm, season_terms
from separatrix.terms.numbers import NumberedTerm, NumberTerm
from separatrix.terms.pairs import Axis, PairTerm
from separatrix.terms.words import WordTerm

# The model file's record for each kind of term, in the notation of `export.persistence.codec`.
TERM_RECORDS: dict[str, tuple[type, str]] = {
    "Number": (
        NumberTerm,
        "column is_date median mean scale has_flag is_percentage notation quantiles",
    ),
    "Exposure": (ExposureTerm, "column notation quantiles"),
    "Category": (LevelTerm, "column part keys spellings features:flags"),
    "Curve": (CurveTerm, "column line knots has_trend"),
    "Pair": (PairTerm, "column first second"),
    "Axis": (Axis, "term places"),
    "Text": (WordTerm, "column vocabulary idf rule wordless"),
    "Numbered": (NumberedTerm, "column indices slopes"),
}

EXPOSURE_FEATURE = 0  # This is the position of the log of any exposure among the features.

Apart = dict[str, frozenset[str]]  # Each column has the keys of the levels whose case matters.


def learn_terms(
    table: Table, kinds: list[Kind], rows: Indices, most_with_reference: float, apart: Apart
) -> list[Term]:
    """Return the columns' terms, learned from these rows: any exposure first, and sparse last."""
    terms = [
        term for kind in kinds for term in _terms_of(table, kind, rows, most_with_reference, apart)
    ]
    return sorted(terms, key=lambda term: (term.is_sparse, not isinstance(term, ExposureTerm)))


def apart_in(terms: list[Term]) -> Apart:
    """Return the levels whose letter case mattered when these terms were learned."""
    levels = (term for term in terms if isinstance(term, LevelTerm) and not term.part)
    counts = {term.column: Counter(map(str.casefold, term.keys)) for term in levels}
    return {name: frozenset(k for k in own if own[k] > 1) for name, own in counts.items()}


def encode(terms: Sequence[Term], table: Table, rows: Indices, order: Order = "C") -> Matrix:
    """Return the features of these rows: dense in this order, or CSR if most are zero."""
    if not any(term.width for term in terms):
        raise TableError("No column has a value common enough to learn from.")
    return feature_matrix(terms, TableCells(table), rows, order)


def _terms_of(
    table: Table, kind: Kind, rows: Indices, most_with_reference: float, apart: Apart
) -> Iterator[Term]:
    name = kind.name
    match kind.kind:
        case "number":
            column = table.find(name)
            source = Input(name, "number", notation_of(column))
            values = TableCells(table).numbers(source, rows)
            yield NumberTerm.learn(source, values, has_percentages(column))
        case "exposure":
            source = Input(name, "exposure", notation_of(table.find(name)))
            yield ExposureTerm.learn(source, TableCells(table).numbers(source, rows))
        case "date":
            days = only_dates(table, table.find(name))[rows]
            yield NumberTerm.learn(Input(name, "date", PLAIN), days)
            yield from season_terms(TableCells(table), name, rows, most_with_reference)
        case "category":
            keys, codes, spellings = table.find(name).levels_with(apart.get(name, frozenset()))
            yield LevelTerm.learn(name, "", keys, spellings, codes[rows], most_with_reference)
        case "text":
            column = table.find(name)
            words, counts = count_words(column, UNICODE_WORDS)
            yield WordTerm.learn(name, UNICODE_WORDS, words, counts, column.distinct.codes[rows])
        case "numbered" if table.matrix is not None:
            dropped = [int(number) for number in kind.reason.split()]
            yield NumberedTerm.learn(name, table.matrix[rows], dropped)
