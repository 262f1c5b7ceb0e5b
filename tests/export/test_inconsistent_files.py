"""Files whose checksum is right, but whose contents do not fit together."""

import copy
import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from saved_models import NAMES, fitted, outputs

from separatrix import load, save
from separatrix.export.persistence import model_file
from separatrix.export.persistence.model_file import ModelFileError
from separatrix.io.words import WordRule

# These only describe the fit or the search, and no prediction reads them.
RECORDS = {"parameters", "cv_results_", "comparison_", "scores_", "coefs_paths_", "best_params_"}
ADDITIVE = ["AdditiveClassifier-frame", "TableModel-additive"]
fitted_once = cache(fitted)


def places(node, path=()):
    """Of everything in a document that a prediction may read."""
    children = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node[:3])
        if isinstance(node, list)
        else ()
    )
    for key, child in children:
        if key not in RECORDS:
            yield (*path, key)
            yield from places(child, (*path, key))


def changed(document, tensors, path):
    """Copies with that part removed, cut short, out of range, or not finite."""
    for change in range(4):
        own, arrays = copy.deepcopy(document), dict(tensors)
        parent = own
        for key in path[:-1]:
            parent = parent[key]
        value = parent[path[-1]]
        if path[-1] == "tensor":
            array = tensors[value]
            odd = array + 1000 if array.dtype.kind == "i" else array * np.nan
            arrays[value] = np.array([array[:-1], array[..., :-1], odd, array[None]][change])
        elif change == 0:
            del parent[path[-1]]
        elif change == 1 and type(value) is int and "dict" not in path:  # any p is a sound one
            parent[path[-1]] += 7
        else:
            continue
        yield own, arrays


def write(path, document, tensors, version):
    tensors = tensors | {"document": np.frombuffer(json.dumps(document).encode(), np.uint8)}
    about = {"format": "separatrix", "version": version, "sha256": model_file._digest(tensors)}
    path.write_bytes(safetensors.numpy.save(tensors, about))


@pytest.mark.parametrize("name", [name for name in NAMES if name != "Hyperplane"] + ADDITIVE)
def test_a_changed_part_is_refused_or_changes_no_output(name, tmp_path):
    source, version = Path(__file__).parent / f"version-1/{name}.model", "1"
    if name in ADDITIVE:
        source, version = tmp_path / "sound.model", "2"
        save(fitted_once(name), source)
    path, refused = tmp_path / "changed.model", 0
    tensors, wanted = safetensors.numpy.load_file(source), outputs(load(source), name)
    document = json.loads(tensors.pop("document").tobytes())
    for place in places(document):
        for parts in changed(document, tensors, place):
            write(path, *parts, version)
            try:
                model = load(path)
            except ModelFileError:
                refused += 1
                continue
            assert np.array_equal(outputs(model, name).ravel(), wanted.ravel()), place
    assert refused > 10


@pytest.mark.parametrize("document", [3, [1, 2], {"dict": []}, {"pipeline": []}, {"unsaved": "f"}])
def test_a_file_of_something_else_is_refused(document, tmp_path):
    write(tmp_path / "other.model", document, {}, "1")
    with pytest.raises(ModelFileError):
        load(tmp_path / "other.model")


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("LogisticRegression", lambda model: setattr(model, "classes_", model.classes_[::-1])),
        ("GridSearchCV", lambda model: setattr(model, "best_index_", 9)),
        ("SGDClassifier", lambda model: model._states.pop()),
        ("KNeighborsRegressor-sparse", lambda model: model.effective_metric_params_.update(w=[1])),
        (
            "TableModel-classes",
            lambda model: model.encoders_.append(
                replace(model.encoders_.pop(), rule=WordRule("(a+)+$", ""))
            ),
        ),
    ],
)
def test_parts_that_disagree_are_refused(name, spoil, tmp_path):
    spoil(model := load(Path(__file__).parent / f"version-1/{name}.model"))
    save(model, tmp_path / "spoiled.model")
    with pytest.raises(ModelFileError):
        load(tmp_path / "spoiled.model")


def spoil_term(index, **changes):
    def spoil(model):
        term = model.terms_[index]
        model.terms_[index] = replace(
            term, **{k: how(getattr(term, k)) for k, how in changes.items()}
        )

    return spoil


def on_axis(name, how):
    return spoil_term(-1, first=lambda axis: axis._replace(**{name: how(getattr(axis, name))}))


def on_estimator(name, value):
    return lambda model: setattr(model.estimator_, name, value)


@pytest.mark.parametrize(
    "spoil",
    [
        spoil_term(2, knots=lambda knots: knots[::-1]),
        spoil_term(2, knots=lambda knots: knots.tolist()),
        spoil_term(2, knots=lambda knots: np.r_[-1.5e308, 1e308 + 1e306 * knots[1:]]),
        spoil_term(2, has_trend=lambda _: True),
        # The width is as before, but positions would run past the end of the line.
        spoil_term(2, knots=lambda k: np.r_[k, 7, 8, 9], line=lambda n: replace(n, has_flag=-3)),
        spoil_term(0, knots=lambda knots: knots + 0.001),
        on_axis("term", lambda term: replace(term, column="x2")),
        on_axis("term", lambda term: replace(term, line=replace(term.line, median=0.25))),
        on_axis("term", lambda term: term.line),
        on_axis("places", lambda places: places * 40),
        on_axis("places", lambda places: np.r_[0, -1, places[2:]]),
        on_estimator("limits_", (1.0, 0.0)),
        on_estimator("limits_", (np.inf, np.inf)),
        on_estimator("limits_", (0.0, np.nan)),
        on_estimator("family_", "cauchy"),
        lambda model: setattr(model, "estimator_", fitted("Ridge")),
    ],
)
def test_an_additive_model_s_parts_that_disagree_are_refused(spoil, tmp_path):
    spoil(model := copy.deepcopy(fitted_once("AdditiveRegressor")))
    save(model, tmp_path / "spoiled.model")
    with pytest.raises(ModelFileError, match="is damaged"):
        load(tmp_path / "spoiled.model")
