import inspect
import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from saved_models import (
    CLASSES,
    LATER_ESTIMATORS,
    LATER_TABLE_MODELS,
    NAMES,
    NUMBERS,
    X,
    fitted,
    outputs,
)
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import separatrix as sx
from separatrix import load, save
from separatrix.export.persistence import model_file
from separatrix.export.persistence.codec import record_named
from separatrix.export.persistence.model_file import ModelFileError
from separatrix.tabular.encoding import TERM_RECORDS
from separatrix.terms.base import Term

VERSION_1 = Path(__file__).parent / "version-1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.model"


def assert_same(a, b):
    if isinstance(a, BaseEstimator):
        assert (type(a), vars(a).keys()) == (type(b), vars(b).keys())
        a, b = (
            {k: v for k, v in vars(m).items() if k[0] != "_" and k != "scorer_"} for m in (a, b)
        )
    if isinstance(a, Term):
        assert type(a) is type(b)
        a, b = vars(a), vars(b)
    if isinstance(a, dict):
        a, b = (sorted(each.items(), key=lambda item: item[0]) for each in (a, b))
    if isinstance(a, np.ndarray):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        a, b = a.tolist(), b.tolist()
    if isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif sparse.issparse(a):
        assert (type(a), (a != b).nnz) == (type(b), 0)
    elif isinstance(a, np.random.RandomState):
        assert_same(a.get_state(), b.get_state())
    else:
        assert a == b or repr(a) == repr(b)


def test_every_estimator_has_a_sample():
    public = {name for name in sx.__all__ if hasattr(getattr(sx, name), "predict")}
    assert public == {name.split("-")[0] for name in [*NAMES, *LATER_ESTIMATORS]}


# A loss of the user's is code, and so is not saved.
@pytest.mark.parametrize(
    "name", [n for n in [*NAMES, *LATER_ESTIMATORS, *LATER_TABLE_MODELS] if n != "LinearModel"]
)
def test_a_model_comes_back_whole(name, path):
    save(model := fitted(name), path)
    assert_same(model, loaded := load(path))
    assert np.array_equal(outputs(loaded, name), outputs(model, name))


@pytest.mark.parametrize("name", NAMES)
def test_version_1_files_open(name):
    with np.load(VERSION_1 / "outputs.npz") as expected:
        found = outputs(load(VERSION_1 / f"{name}.model"), name)
        np.testing.assert_allclose(found, expected[name], rtol=1e-10, atol=1e-12)


def test_records_have_the_documented_fields_which_fill_their_classes():
    text = (Path(__file__).parents[2] / "docs/model-file.md").read_text(encoding="utf-8")
    table = text.partition("| Record |")[2].partition("\n\n")[0].splitlines()[2:]
    documented = {
        name: fields
        for name, *fields in (re.findall(r"`(\w+)`", line.rsplit("|", 2)[0]) for line in table)
    }
    assert documented.keys() >= TERM_RECORDS.keys()
    for name, fields in documented.items():
        kind, attributes = record_named(name)
        assert list(attributes) == fields
        assert set(attributes.values()) == inspect.signature(kind).parameters.keys()


def test_training_goes_on_after_loading(path):
    save(model := sx.SGDRegressor(optimizer="adam", penalty="l1").partial_fit(X, NUMBERS), path)
    assert np.array_equal(*(each.partial_fit(X, NUMBERS).coef_ for each in (model, load(path))))


def test_frames_labels_and_views(path):
    frame = pd.DataFrame(X, columns=["x", 'é"', "z"])
    days = np.datetime64("2020-01-01") + (NUMBERS > 0).astype(int)
    for y in (NUMBERS > 0, pd.Series(CLASSES), days):
        model = sx.LogisticRegression(penalty_weights=pd.Series({"x": 2})).fit(frame, y)
        model.coef_ = np.asfortranarray(model.coef_)
        save(model, path)
        assert np.array_equal(load(path).predict(frame), model.predict(frame))


def test_code_is_refused_by_name(path):
    def my_kernel(a, b):
        return a @ b.T

    pipeline = make_pipeline(StandardScaler(), sx.SVC())
    for model, named in [
        (sx.SVC(kernel=my_kernel), r"my_kernel \(SVC's kernel\)"),
        (sx.KNeighborsClassifier(weights=np.exp), "exp"),
        (pipeline, r"StandardScaler \(step 'standardscaler'\)"),
        (sx.GridSearchCV(pipeline, {"svc__C": [1]}), "StandardScaler"),
        (type("SVC", (sx.SVC,), {})(), "SVC"),
    ]:
        with pytest.raises(TypeError, match=f"Cannot save {named}"):
            save(model.fit(X, CLASSES), path)
    with pytest.raises(NotFittedError):
        save(sx.SVC(), path)
    assert not path.exists()


def test_a_search_s_own_scorer_is_left_out_and_says_so(path):
    search = sx.GridSearchCV(sx.Ridge(), {"alpha": [1, 2]}, scoring=lambda *_: 1.0).fit(X, NUMBERS)
    save(search, path)
    assert np.array_equal(load(path).predict(X), search.predict(X))
    with pytest.raises(ValueError, match="<lambda> was not saved"):
        load(path).score(X, NUMBERS)


def test_only_a_model_is_replaced_unasked_and_a_failed_save_changes_nothing(path, monkeypatch):
    path.write_text("my thesis on separatrix")
    with pytest.raises(FileExistsError, match="another kind of file"):
        save(fitted("Ridge"), path)
    save(fitted("Ridge"), path, overwrite=True)
    save(fitted("Lasso"), path)

    def fill_the_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save(fitted("SVR"), path)
    assert (type(load(path)), list(path.parent.iterdir())) == (sx.Lasso, [path])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.floats(0, 0.9999), st.integers(0, 255))
def test_damage_is_found(tmp_path_factory, share, flip):
    content = bytearray((VERSION_1 / "SVC.model").read_bytes())
    at = int(share * len(content))
    content[at] ^= flip
    path = tmp_path_factory.getbasetemp() / "damaged.model"
    path.write_bytes(content if flip else content[:at])
    try:
        model = load(path)
    except ModelFileError:
        return
    assert_same(model, load(VERSION_1 / "SVC.model"))


def rewritten(path, edit=lambda text: text, version="1"):
    tensors = safetensors.numpy.load_file(VERSION_1 / "SVC.model")
    tensors["document"] = np.frombuffer(
        edit(tensors["document"].tobytes().decode()).encode(), np.uint8
    )
    about = {"format": "separatrix", "version": version, "sha256": model_file._digest(tensors)}
    safetensors.numpy.save_file(tensors, path, about)
    return path


def test_newer_foreign_and_forged_files(path):
    with pytest.raises(ModelFileError, match="version 3, from a newer"):
        load(rewritten(path, version="3"))
    for edit in (
        lambda text: text.replace('"SVC"', '"save"'),
        lambda text: text.replace('"n_features_in_":3', '"n_features_in_":300'),
        lambda text: text.replace('"fit_status_"', '"predict"'),
        lambda _: json.dumps({"splitter": ["cross_validate", {}]}),
    ):
        with pytest.raises(ModelFileError, match="is damaged"):
            load(rewritten(path, edit))
    path.write_bytes(pickle.dumps(fitted("Ridge")))
    with pytest.raises(ModelFileError, match="not a separatrix model"):
        load(path)


INTERRUPTED_SAVE = """
import os, resource, sys
import numpy as np
import separatrix as sx
if sys.argv[2] == "killed":
    os.fsync = lambda _: os.kill(os.getpid(), 9)
model = sx.Hyperplane(np.arange(50_000.0), 1)
if sys.argv[2] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
sx.save(model, sys.argv[1])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals and resource limits")
@pytest.mark.parametrize(("how", "status"), [("killed", -9), ("full", 1)])
def test_a_save_that_is_killed_or_fills_the_disk_leaves_the_old_model(path, how, status):
    save(sx.Hyperplane([1.0, 2.0], 3), path)
    before = path.read_bytes()
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_SAVE, path, how], capture_output=True)
    assert done.returncode == status
    assert how == "killed" or b"File too large" in done.stderr
    assert path.read_bytes() == before
