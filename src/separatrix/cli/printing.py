"""An account of a model is printed. Markup is off throughout, so users' text stays text."""

import io
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table

from separatrix.io.spelling import assignments, figure, listed, ratio
from separatrix.tabular.account import Account, best_of_each, overshoot_warning
from separatrix.tabular.metrics import METRICS
from separatrix.terms.names import visible

_MOST_LISTED_COLUMNS = 30
_MOST_CONFUSED_CLASSES = 12
_MOST_TERMS = 15

Section = Iterator[str | Table]


def print_account(account: Account, as_json: bool) -> None:
    """Print whichever parts the account has."""
    if as_json:
        print(json.dumps(account, indent=2, default=str))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    width = None if sys.stdout.isatty() else 120
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    effects = _terms if "terms" in account else _coefficients
    sections = _overview, _columns, _comparison, _scores, _confusion, effects, _closing
    for position, parts in enumerate(filter(None, (list(each(account)) for each in sections))):
        if position:
            console.print()
        for part in parts:
            console.print(visible(part) if isinstance(part, str) else part)


def _table(
    headings: list[str], rows: list[list[str]], texts: int = 1, last_is_text: bool = False
) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, heading in enumerate(headings):
        is_text = position < texts or (last_is_text and position == len(headings) - 1)
        side: JustifyMethod = "left" if is_text else "right"
        table.add_column(visible(heading), justify=side, overflow="fold")
    for row in rows:
        table.add_row(*(visible(cell)[:200] for cell in row))
    return table


def _overview(account: Account) -> Section:
    if "training_rows" in account:
        split = f"{account['training_rows']:,} to choose and fit, {account['test_rows']:,} to test"
        yield f"Rows: {account['rows']:,} read; {split}"
    elif "rows" in account:
        yield f"Rows: {account['rows']:,} read; {account['test_rows']:,} scored"
    if "target" in account:
        classes = f" into {listed(account['classes'])}" if "classes" in account else ""
        positive = f"; {account['positive']} is positive" if "positive" in account else ""
        exposure = f", in proportion to {account['exposure']}" if "exposure" in account else ""
        yield f"Target: {account['target']}, by {account['task']}{classes}{positive}{exposure}"
    if "model" in account:
        settings = assignments(account["settings"])
        link = f", with a {account['link']} link" if {"terms", "link"} <= account.keys() else ""
        yield f"Model: {account['model']}" + f" ({settings})" * bool(settings) + link
    if account.get("threshold") is not None:
        yield f"Threshold: {account['positive']} from probability {account['threshold']:.3f} up"
    yield from (f"Note: {note}" for note in account.get("notes", []))


def _columns(account: Account) -> Section:
    columns = account.get("columns", [])
    rows = [[each["name"], each["kind"], each["detail"]] for each in columns]
    if len(columns) > _MOST_LISTED_COLUMNS or not any(each["detail"] for each in columns):
        names = defaultdict(list)
        for each in columns:
            detail = "" if each["kind"] == "category" else each["detail"]
            names[each["kind"], detail].append(each["name"])
        for (kind, detail), own in sorted(names.items()):
            yield f"{kind.capitalize()}{f' ({detail})' * bool(detail)}: {listed(own, 100)}"
    elif rows:
        yield _table(["Column", "read as", ""], rows, texts=3)


def _comparison(account: Account) -> Section:
    if not account.get("comparison"):
        return
    counts, rows = Counter(each["model"] for each in account["comparison"]), []
    for each in best_of_each(account):
        name = each["model"] + " (chosen)" * (each["model"] == account["model"])
        error = figure(each["error"], 2 if (each["error"] or 0) < 0.01 else 3)
        tried = str(counts[each["model"]])
        rows.append([name, assignments(each["settings"]), tried, figure(each["score"], 4), error])
    title = METRICS[account["metric"]].title
    yield _table(["Cross-validation", "best settings", "of", title, "error"], rows, texts=2)
    if "choice" in account:
        yield account["choice"]


def _scores(account: Account) -> Section:
    rows = []
    for name, score in account.get("test", {}).items():
        ends = " to ".join(map(figure, account["intervals"][name] or []))
        rows.append([METRICS[name].title, figure(score), ends, figure(account["baseline"][name])])
    if rows:
        constant = "constant rate" if "exposure" in account else "constant guess"
        yield _table(["Test score", "model", "95% interval", constant], rows)
    if cost := account.get("cost"):
        tuned, plain = figure(cost["at_threshold"]), figure(cost["at_half"])
        yield f"Cost a row, in false alarms: {tuned} at the threshold; {plain} at 0.5."


def _confusion(account: Account) -> Section:
    if "confusion" not in account:
        return
    classes, counts = account["classes"], account["confusion"]
    if len(classes) <= _MOST_CONFUSED_CLASSES:
        rows = [[classes[k], *(f"{count:,}" for count in row)] for k, row in enumerate(counts)]
        yield _table(["True class, by predicted", *classes], rows)
        return
    cells = [(-n, a, b) for a, row in enumerate(counts) for b, n in enumerate(row) if n and a != b]
    rows = [[classes[a], classes[b], f"{-count:,}"] for count, a, b in sorted(cells)[:10]]
    yield _table(["Commonest mistakes: true class", "predicted", "rows"], rows, texts=2)


def _coefficients(account: Account) -> Section:
    terms = account.get("coefficients")
    if not terms:
        return
    has_many = len(account.get("classes", [])) > 2
    headings = ["Main coefficients", *["class"] * has_many, "per unit", "per std. dev."]
    rows = []
    for each in terms:
        sizes = figure(each["coefficient"]), figure(each.get("standardised"))
        against = f" (against {each['reference']})" if each.get("reference") else ""
        rows.append([each["term"] + against, *[each.get("class")] * has_many, *sizes])
    if "rate_ratio" in terms[0]:
        headings.append("rate ratio")
        for row, each in zip(rows, terms, strict=True):
            row.append(ratio(each["rate_ratio"]))
    if p_values := account.get("p_values"):
        headings.append("p-value")
        for row, each in zip(rows, terms, strict=True):
            row.append(figure(p_values.get(each["term"])))
    yield _table(headings, rows, texts=1 + has_many)
    if "target" in account:
        yield from _meaning(account)


def _terms(account: Account) -> Section:
    terms, has_many = account["terms"], len(account.get("classes", [])) > 2
    rows = [
        [
            each["term"],
            *[each.get("class")] * has_many,
            figure(each["importance"]),
            each["description"],
        ]
        for each in terms[:_MOST_TERMS]
    ]
    headings = ["Main terms", *["class"] * has_many, "importance", "its effect"]
    yield _table(headings, rows, texts=1 + has_many, last_is_text=True)
    if rest := terms[_MOST_TERMS:]:
        largest = figure(rest[0]["importance"])
        yield f"Not shown: {len(rest):,} more, of importance {largest} or less. --json has all."
    what = _scored(account)
    if has_many:
        yield f"The class is the one that the term moves most. Effects add to {what}."
    elif account.get("link") == "log":
        yield f"Effects are factors (rate ratios) that multiply expected {what}, all else equal."
    else:
        yield f"Effects add to {what}, all else equal."
    yield "An effect at one value is against the average row. The rarest values are not described."
    scale = "the log of " * ("link" in account)
    yield f"Importance is the standard deviation of {scale}a term's effect over the rows."
    if any(each["kind"] == "pair" for each in terms[:_MOST_TERMS]):
        yield "A pair's effect comes on top of its two columns' own."


def _scored(account: Account) -> str:
    """Return the name of what the effects act on, before any link."""
    if classes := account.get("classes"):
        usual = classes[1] if len(classes) == 2 else "that class"
        return f"the log-odds of {account.get('positive', usual)}"
    what = account.get("target", "y")
    what += f" per {account['exposure']}" if "exposure" in account else ""
    return f"the {account['quantile']:g} quantile of {what}" if "quantile" in account else what


def _meaning(account: Account) -> Section:
    what = _scored(account)
    if "link" not in account:
        yield f"Each is the change in {what}, all else equal."
        return
    link, what = account["link"], f"expected {what}"
    yield f"Each coefficient is the change in the {link} of {what}, all else equal."
    if link == "log":
        yield f"One more unit, or that level, multiplies {what} by the rate ratio."


def _closing(account: Account) -> Section:
    for name in account.get("giveaways", []):
        yield (
            f"Warning: {name!r} gives the target away almost by itself. If it is not known before "
            "the target is, leave it out with --drop: the scores above are too good."
        )
    if warning := overshoot_warning(account):
        yield f"Warning: {warning}"
    if "saved" in account:
        yield f"Saved {account['saved']}, fitted on all {account['saved_rows']:,} rows."
    if "report" in account:
        yield f"Wrote {account['report']}."
