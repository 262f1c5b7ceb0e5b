"""A model's worth is summed up in the few sentences that a manager will read."""

from collections.abc import Iterator

from separatrix.inference.model_fit import ModelFit
from separatrix.io.spelling import amount
from separatrix.tabular.account import Account, overshoot_warning
from separatrix.tabular.metrics import Predictions
from separatrix.tabular.tenths import by_tenth

_ADVERBS = {"good": "well", "fair": "usefully", "poor": "weakly"}


def verdict(
    results: Account, fit: ModelFit, rows: Predictions, provenance: str
) -> dict[str, object]:
    """Return a tone, a headline and sentences. `provenance` describes the test's `rows`."""
    skill = _skill(results, len(fit.classes))
    tone = "good" if skill >= 0.7 else "fair" if skill >= 0.3 else "poor"
    headline = f"The model predicts {fit.target} {_ADVERBS[tone]}."
    if not skill > 0:
        headline = f"The model is not shown to predict {fit.target} better than a guess."
    if fit.classes:
        first, *others = _of_classes(results, fit)
    elif rows.estimand.power:
        first, *others = _of_means(results, rows, fit.target)
    elif rows.estimand.quantile:
        first, *others = _of_quantiles(results, rows.estimand.quantile, fit.target)
    else:
        first, *others = _of_numbers(results, rows.estimand.is_robust, fit.target)
    sentences = [f"On {results['test_rows']:,} rows, {provenance}, {first}", *others]
    if warning := overshoot_warning(results):
        tone = "fair" if tone == "good" else tone
        headline = f"{headline} On some rows it overshoots."
        sentences.append(warning)
    if results.get("giveaways"):
        tone, headline = "poor", f"Check {results['giveaways'][0]} before you trust this model."
        sentences.append(
            "That column gives the target away almost by itself. If it is not known in time, "
            "these scores are too good."
        )
    return {"tone": tone, "headline": headline, "sentences": sentences}


def _skill(results: Account, n_classes: int) -> float:
    """Return the low end of the main score's interval, on a scale where a constant gets 0."""
    test = results["test"]
    name = next(each for each in ("roc_auc", "balanced_accuracy", "d2", "r2") if each in test)
    chance = {"roc_auc": 0.5, "balanced_accuracy": 1 / max(1, n_classes)}.get(name, 0.0)
    skill = ((results["intervals"][name] or [chance])[0] - chance) / (1 - chance)
    # R² and the deviance go as an error's square, so any other loss is squared to match.
    return 1 - (1 - skill) ** 2 if name == "d2" and "deviance" not in test else skill


def _percent(share: float) -> str:
    return f"{share:.{1 if 0.98 < share < 1 or 0 < share < 0.1 else 0}%}"


def _of_classes(results: Account, fit: ModelFit) -> Iterator[str]:
    test, plain = results["test"], results["baseline"]
    yield (
        f"it is right {_percent(test['accuracy'])} of the time. Always guessing the commonest "
        f"class is right {_percent(plain['accuracy'])} of the time."
    )
    if test.get("recall") is not None and test.get("precision") is not None:
        yield (
            f"It catches {_percent(test['recall'])} of the {fit.classes[fit.positive]} rows, and "
            f"{_percent(test['precision'])} of the rows that it flags are right."
        )


def _of_numbers(results: Account, is_robust: bool, target: str) -> Iterator[str]:
    test, constant = results["test"], "median" if is_robust else "mean"
    yield (
        f"it misses by {amount(test['mae'])} on average. Always guessing the {constant} misses by "
        f"{amount(results['baseline']['mae'])}."
    )
    if (test["r2"] or 0) > 0:
        yield f"It accounts for {_percent(test['r2'])} of the variation in {target}."


def _of_quantiles(results: Account, quantile: float, target: str) -> Iterator[str]:
    test = results["test"]
    yield (
        f"{target} is at or below the prediction {_percent(test['coverage'])} of the time. "
        f"The aim is {100 * quantile:g}%."
    )
    yield (
        f"Its pinball loss is {amount(test['pinball'])}. That of one {quantile:g} quantile for all "
        f"rows is {amount(results['baseline']['pinball'])}."
    )


def _of_means(results: Account, rows: Predictions, target: str) -> Iterator[str]:
    """Judge by totals, since the size of one row's miss is mostly chance."""
    predicted, true = (amount(float(rows.weights @ each)) for each in (rows.predicted, rows.truth))
    yield f"it expects {target} to total {predicted}, and the true total is {true}."
    if len(found := by_tenth(rows).found) == 10:
        per = "a row" if rows.exposures is None else f"per {results.get('exposure', 'exposure')}"
        yield (
            f"In the tenth that it ranks highest, {target} is {amount(found[-1])} {per}. In the "
            f"lowest it is {amount(found[0])}."
        )
    if (share := results["test"]["d2"] or 0) > 0:
        chance = " Most of the rest may be chance, as it is for any rare event."
        is_rare = (rows.truth == 0).mean() > 0.5 and share < 0.3
        yield f"It accounts for {_percent(share)} of the deviance." + chance * bool(is_rare)
