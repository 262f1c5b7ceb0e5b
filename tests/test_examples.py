import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
EXPECTED = {
    "churn": "ROC AUC",
    "credit_scoring": "debt share = ",
    "house_prices": "One more in area",
    "margins": "support vectors",
    "spam_filter": "['spam']",
}


@pytest.mark.parametrize("name", sorted({p.stem for p in EXAMPLES.glob("*.py")} - {"made_up"}))
def test_an_example_runs(name, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(EXAMPLES / f"{name}.py")
    assert EXPECTED[name] in capfd.readouterr().out
