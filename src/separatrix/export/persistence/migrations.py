"""The document of an older model file is brought up to the current version.

A migration writes down, as data, what its version took for granted. Nothing else knows of versions.
"""

from typing import Any

from separatrix.io.spelling import folded

# Version 1 split words at their marks, kept no emoji, and knew only two scripts without spaces.
_IDEOGRAPH = r"[\u3040-\u30ff\u3400-\u9fff]"
FIRST_WORDS = rf"{_IDEOGRAPH}|[[\p{{L}}\p{{N}}_]--{_IDEOGRAPH}]+|[$€£¥!?%]", ""
_WESTERN = bytes(range(128, 256)).decode("cp1252", "ignore")
_PLAIN = {"record": ["Notation", {"unit": "", "has_minutes": False}]}


def _from_first(estimator: dict[str, Any]) -> None:
    fitted = estimator["fitted"]
    if estimator["class"] != "TableModel" or not fitted:
        return
    study = dict(fitted.get("study_", {"dict": []})["dict"])
    fitted |= {"notation_": _PLAIN, "n_rows_": study.get("saved_rows", 100)}
    fitted["link_"]["record"][1] |= {"low": {"float": "-inf"}, "high": {"float": "inf"}}
    texts = [kind["record"][1]["name"] for kind in fitted["columns_"]]
    for name, fields in (each["record"] for each in fitted["encoders_"]):
        if name == "Number":
            # It kept no range. Few values of any column lie further out than this.
            ends = [fields["mean"] + side * fields["scale"] for side in (-5, 5)]
            fields |= {"notation": _PLAIN, "quantiles": ends}
        elif name == "Text":
            rule = dict(zip(("word", "run"), FIRST_WORDS, strict=True))
            fields |= {"rule": {"record": ["WordRule", rule]}, "wordless": 1.0}
        texts += fields.get("keys", []) + fields.get("vocabulary", [])
    if "source_" in fitted:
        # It read all text that was not Unicode as Windows-1252, and may have learned it garbled.
        letters = {each for each in "".join(texts) if not each.isascii()}
        is_western = letters and letters <= set(folded(_WESTERN) + _WESTERN)
        fitted["source_"]["dict"].append(["encoding", "cp1252" if is_western else None])


_STEPS = {1: _from_first}


def migrated(version: int, part: dict[str, Any]) -> dict[str, Any]:
    """Return one object of the JSON, updated in place if it is an estimator."""
    if "class" in part and "fitted" in part:
        for step in (step for start, step in _STEPS.items() if start >= version):
            step(part)
    return part
