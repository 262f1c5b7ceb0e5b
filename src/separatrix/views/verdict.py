"""A model's worth, in the few sentences that a manager will read."""

from typing import Any, NamedTuple

from separatrix.inference.subject import Subject
from separatrix.io.spelling import amount


class Verdict(NamedTuple):
    tone: str  # "good", "fair" or "poor"
    headline: str
    sentences: list[str]


def _percent(share: float) -> str:
    return f"{share:.{1 if 0.98 < share < 1 else 0}%}"


def verdict(facts: dict[str, Any], subject: Subject, basis: str) -> Verdict:
    """It goes by the low end of the main score's interval, on a scale where a constant gets 0."""
    test, plain, target = facts["test"], facts["baseline"], subject.target
    name = next(each for each in ("roc_auc", "balanced_accuracy", "r2") if each in test)
    chance = {"roc_auc": 0.5, "r2": 0.0}.get(name, 1 / max(1, len(subject.classes)))
    skill = ((facts["intervals"][name] or [chance])[0] - chance) / (1 - chance)
    tone, how = (
        ("good", "well")
        if skill >= 0.7
        else ("fair", "usefully")
        if skill >= 0.3
        else ("poor", "weakly")
    )
    headline = (
        f"The model predicts {target} {how}."
        if skill > 0
        else f"The model is not shown to predict {target} better than a guess."
    )
    tested = f"On {facts['test_rows']:,} rows, {basis},"
    if subject.classes:
        sentences = [
            f"{tested} it is right {_percent(test['accuracy'])} of the time. Always guessing the "
            f"commonest class is right {_percent(plain['accuracy'])} of the time."
        ]
        if test.get("recall") is not None and test.get("precision") is not None:
            sentences.append(
                f"It catches {_percent(test['recall'])} of the {subject.classes[subject.positive]} "
                f"rows, and {_percent(test['precision'])} of the rows that it flags are right."
            )
    else:
        sentences = [
            f"{tested} it misses by {amount(test['mae'])} on average. Always guessing the mean "
            f"misses by {amount(plain['mae'])}."
        ]
        if (test["r2"] or 0) > 0:
            sentences.append(
                f"It accounts for {_percent(test['r2'])} of the variation in {target}."
            )
    if facts.get("giveaways"):
        tone, headline = "poor", f"Check {facts['giveaways'][0]} before you trust this model."
        sentences.append(
            "That column gives the target away almost by itself. If it is not known in time, "
            "these scores are too good."
        )
    return Verdict(tone, headline, sentences)
