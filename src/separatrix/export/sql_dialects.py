"""These are the few things that are written in each database's own way."""

from typing import NamedTuple

from separatrix.export.sql_grids import DuckDBGrids, Grids

ALL_ROWS = str(2**62 - 1)  # DuckDB takes no greater limit from a subquery.
_STANDARD_DATES = {
    "days": "EXTRACT(EPOCH FROM CAST({} AS TIMESTAMP)) / 86400e0",
    "month": "EXTRACT(MONTH FROM CAST({} AS TIMESTAMP)) - 1",
    "weekday": "EXTRACT(ISODOW FROM CAST({} AS TIMESTAMP)) - 1",
    "hour": "EXTRACT(HOUR FROM CAST({} AS TIMESTAMP))",
}
_SQLITE_DATES = {
    "days": "STRFTIME('%s', {}) / 86400e0",
    "month": "STRFTIME('%m', {}) - 1",
    "weekday": "(STRFTIME('%w', {}) + 6) % 7",
    "hour": "STRFTIME('%H', {}) + 0",
}


class Dialect(NamedTuple):
    """The defaults run in every database."""

    dates: dict[str, str]
    grids: Grids = Grids()
    is_any_of: str = "{text} IN ({choices})"
    # This limit ends a layer. PostgreSQL cannot see its size, and so expects few rows. Otherwise
    # it would spend minutes compiling a large query to machine code.
    layer_limit: str = f"(SELECT {ALL_ROWS})"


DIALECTS = {
    "postgresql": Dialect(_STANDARD_DATES),
    # DuckDB would make a join of each long IN or LIST_CONTAINS.
    "duckdb": Dialect(
        _STANDARD_DATES, DuckDBGrids(), "LIST_POSITION([{choices}], {text}) > 0", ALL_ROWS
    ),
    "sqlite": Dialect(_SQLITE_DATES),
}
