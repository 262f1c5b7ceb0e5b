"""An additive model is summarised term by term, since no one coefficient means much alone."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from separatrix.inference.model_fit import ModelFit
from separatrix.inference.validity import why_no_errors
from separatrix.io.spelling import figure
from separatrix.tabular.descriptions import Description, change, describe, main_output
from separatrix.tabular.shapes import Shape, scored_classes

_ENDS = "lowest", "highest"
_SHOWN_ROWS = 20


def of_terms(fit: ModelFit, level: float) -> dict[str, object]:
    """Return the attributes of an additive model's summary."""
    shapes, link, rows, sentences = fit.shapes, fit.link.name, [], []
    outputs = [fit.classes[k] for k in scored_classes(fit.model)] or [fit.target]
    for shape in shapes:
        told = [describe(shape, k, link, shapes[0].importance) for k in range(len(outputs))]
        rows += [_row(shape, k, each, ndtri((1 + level) / 2)) for k, each in enumerate(told)]
        k = main_output(shape)
        subject = f"{'pair ' * (shape.kind == 'pair')}{shape.name} on {_scale(fit, outputs[k])}"
        sentences.append(f"The effect of {subject} {told[k].text}.")
    names = [shape.name for shape in shapes]
    index = pd.MultiIndex.from_product([names, outputs], names=["term", "class"])
    frame = pd.DataFrame(rows, index if outputs[1:] else index.droplevel("class"))
    frame.attrs["link"] = link
    scale = _scale(fit, "a class" if outputs[1:] else outputs[0])
    units = f"factors on {scale}" if link == "log" else f"changes in {scale}"
    note = (
        f"Lowest and highest are {units}, against the average row, in the bulk of the rows. Their "
        f"{100 * level:g}% intervals take the smoothness as given, and the rows as independent."
    )
    found = {"names": names, "outputs": outputs, "terms": frame, "sentences": sentences}
    return found | {"notes": [f"There are no p-values, because {why_no_errors(fit)}", note]}


def _scale(fit: ModelFit, output: str) -> str:
    if not fit.classes:
        return output
    return f"the {'log-odds of' if len(fit.classes) == 2 else 'score for'} {output}"


def _row(shape: Shape, output: int, told: Description, quantile: float) -> dict[str, object]:
    row: dict[str, object] = {"kind": shape.kind, "importance": shape.importance}
    heights, errors = shape.heights[output].ravel(), shape.errors[output]
    for k, end in enumerate(_ENDS):
        height = heights[told.ends[k]] if told.ends else np.nan
        margin = quantile * errors[told.ends[k]] if len(errors) else np.nan
        row |= {end: height, f"{end}_lower": height - margin, f"{end}_upper": height + margin}
        row[f"{end}_at"] = told.places[k] if told.ends else None
    return row | {"description": told.text}


def shown(terms: pd.DataFrame) -> list[str | pd.DataFrame]:
    """Return the first terms as they are printed, with each interval beside its height."""
    first = terms.head(_SHOWN_ROWS * terms.index.nlevels)
    columns = {"importance": first["importance"].map(figure)}
    for end in _ENDS:
        texts = []
        for row in first.to_dict("records"):
            values = [row[end + part] for part in ("", "_lower", "_upper")]
            sizes = [change(each, terms.attrs["link"]) for each in values if not np.isnan(each)]
            where = f" ({' to '.join(sizes[1:])}) at {row[f'{end}_at']:.20}" if sizes[1:] else ""
            texts.append(sizes[0] + where if sizes else "-")
        columns[end] = texts
    rest = len(terms) - len(first)
    return [pd.DataFrame(columns), *[f"to_frame() has {rest:,} more rows."] * bool(rest)]
