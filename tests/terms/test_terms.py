"""What every kind of term promises."""

import numpy as np
import pytest
from samples import customers

from separatrix.io.frames import as_table
from separatrix.io.kinds import Kind
from separatrix.tabular.cells import TableCells
from separatrix.tabular.encoding import learn_terms
from separatrix.terms.base import by_term, feature_matrix
from separatrix.terms.cells import Input
from separatrix.terms.expression import Imputed, Interpolation, NoExpression, evaluate
from separatrix.terms.numbers import NumberTerm

FRAME = customers()[0]
KINDS = [Kind("age", "number"), Kind("plan", "category"), Kind("joined", "date")]
ROWS = np.arange(len(FRAME))


class ArrayCells:
    """As much of `Cells` as numeric terms need, over an array whose columns are 0, 1 and so on."""

    def __init__(self, X):
        self.X = np.array(X, float)

    def numbers(self, source, rows):
        return self.X[rows, int(source.column)]


@pytest.mark.parametrize("most_with_reference", [2, 100])
def test_an_expression_is_the_features_times_the_coefficients(most_with_reference):
    terms = learn_terms(as_table(FRAME), KINDS, ROWS, most_with_reference, {})
    new = customers(seed=1)[0]
    new.loc[:2, "plan"] = ["unseen", None, "PRO"]
    new.loc[3, "joined"] = None
    cells = TableCells(as_table(new))
    coef = np.random.default_rng(0).normal(size=sum(term.width for term in terms))
    shares = [evaluate(term.expression(own), cells, ROWS) for term, own in by_term(terms, coef)]
    np.testing.assert_allclose(sum(shares), feature_matrix(terms, cells, ROWS) @ coef, atol=1e-12)
    assert [len(term.features().names) for term in terms] == [term.width for term in terms]
    assert all(term.is_consistent() for term in terms)


def test_words_may_come_before_other_terms_and_have_no_expression():
    table = as_table(FRAME)
    age, words = learn_terms(table, [Kind("comment", "text"), KINDS[0]], ROWS, 2, {})
    usual = feature_matrix([age, words], TableCells(table), ROWS).toarray()
    swapped = feature_matrix([words, age], TableCells(table), ROWS).toarray()
    assert np.array_equal(swapped, np.roll(usual, -age.width, axis=1))
    with pytest.raises(NoExpression, match="free text"):
        words.expression(np.zeros(words.width))


def test_terms_work_on_plain_arrays():
    cells, rows = ArrayCells([[1], [np.nan], [3]]), np.arange(3)
    term = NumberTerm.learn(Input("0"), cells.numbers(Input("0"), rows))
    assert feature_matrix([term], cells, rows).tolist() == [[-1, 0], [0, 1], [1, 0]]
    curve = Interpolation(Imputed(Input("0"), 1.75), np.array([1.5, 2.5]), np.array([0.0, 8.0]))
    assert evaluate(curve, cells, rows).tolist() == [0, 2, 8]
