"""SQL has no variables, so a value that is needed often becomes a column of an earlier SELECT.

Such a value stands in other SQL as its number between two NULs, which no name or text can hold.
"""

import re
from typing import NamedTuple

_MENTION = re.compile("\0([0-9]+)\0")


class _Value(NamedTuple):
    sql: str
    name: str
    layer: int  # This is the first SELECT that has all of the value's operands.
    is_cheap: bool


def select(columns: list[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"


def fenced(query: str, limit: str) -> str:
    """Return a SELECT that no planner merges with the next, to repeat a column at each mention."""
    return f"{query}\nLIMIT {limit} OFFSET 0"


class Layers:
    """These are the shared values of one query. Only a value with no operand may read the table."""

    def __init__(self, limit: str) -> None:
        self._limit = limit
        self._values: list[_Value] = []
        self._numbers: dict[str, int] = {}

    def share(self, sql: str, name: str, *, is_cheap: bool = False) -> str:
        """Return what stands for this SQL. A query of only cheap values repeats them instead."""
        if sql not in self._numbers:
            number = self._numbers[sql] = len(self._values)
            layer = 1 + max((self._values[k].layer for k in _mentioned([sql])), default=0)
            stem = re.sub("[^a-z0-9]+", "_", name.lower())[-40:].lstrip("_0123456789")
            self._values.append(_Value(sql, f"{stem or 'value'}_{number}", layer, is_cheap))
        return f"\0{self._numbers[sql]}\0"

    def around(self, columns: list[str], source: str) -> tuple[str, str]:
        """Return any WITH clause, and a SELECT of the columns from its last layer or the source."""
        values, wanted = self._values, _mentioned(columns)
        if all(value.is_cheap for value in values):
            return "", select([self._written_out(each) for each in columns], source)
        depth, layers = max((values[k].layer for k in wanted), default=0), []
        sources = [source, *(f"separatrix_{layer + 1}" for layer in range(depth))]
        for layer in range(depth, 0, -1):
            carried = [k for k in wanted if values[k].layer < layer]
            new = [values[k] for k in wanted if values[k].layer == layer]
            own = [", ".join(values[k].name for k in carried)] * bool(carried)
            own += [f"{self._by_name(value.sql)} AS {value.name}" for value in new]
            query = fenced(select(own, sources[layer - 1]), self._limit)
            layers.append(f"{sources[layer]} AS ({query})")
            wanted = sorted({*carried, *_mentioned([value.sql for value in new])})
        clause = "WITH " + ",\n".join(reversed(layers)) + "\n" if layers else ""
        return clause, select([self._by_name(each) for each in columns], sources[-1])

    def _by_name(self, sql: str) -> str:
        return _MENTION.sub(lambda found: self._values[int(found[1])].name, sql)

    def _written_out(self, sql: str) -> str:
        return _MENTION.sub(lambda found: self._written_out(self._values[int(found[1])].sql), sql)


def _mentioned(texts: list[str]) -> list[int]:
    return sorted({int(number) for text in texts for number in _MENTION.findall(text)})
