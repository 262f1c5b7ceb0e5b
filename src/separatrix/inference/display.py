"""Results that print in a terminal, show in a notebook, and convert to a data frame."""

from abc import ABC, abstractmethod
from html import escape

import pandas as pd

from separatrix.io.spelling import figure

_SHOWN_ROWS = 60


class Displayed(ABC):
    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    @abstractmethod
    def _parts(self) -> list[str | pd.DataFrame]:
        """Paragraphs and tables."""

    def __repr__(self) -> str:
        parts = (
            part
            if isinstance(part, str)
            else part.to_string(float_format=figure, max_rows=_SHOWN_ROWS, max_cols=12, na_rep="-")
            for part in self._parts()
        )
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        parts = (
            f"<p>{escape(part).replace(chr(10), '<br>')}</p>"
            if isinstance(part, str)
            else part.to_html(float_format=figure, max_rows=_SHOWN_ROWS, max_cols=30, na_rep="-")
            for part in self._parts()
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
