"""Let results print in a terminal and show in a notebook."""

from abc import ABC, abstractmethod
from html import escape

import pandas as pd

from separatrix.io.spelling import figure

_FORMAT = {"float_format": figure, "max_rows": 60, "na_rep": "-"}


class Displayed(ABC):
    """A result that describes itself as paragraphs and tables."""

    @abstractmethod
    def _parts(self) -> list[str | pd.DataFrame]:
        """Return the paragraphs and tables to show."""

    def __repr__(self) -> str:
        parts = self._parts()
        texts = (p if isinstance(p, str) else p.to_string(max_cols=12, **_FORMAT) for p in parts)
        return "\n\n".join(texts)

    def _repr_html_(self) -> str:
        body = "".join(map(_html, self._parts()))
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _html(part: str | pd.DataFrame) -> str:
    if isinstance(part, str):
        return "<p>" + escape(part).replace("\n", "<br>") + "</p>"
    return part.to_html(max_cols=30, **_FORMAT)
