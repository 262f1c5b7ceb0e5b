"""Declared parameters give an ordinary scikit-learn constructor, checks and documentation."""

import inspect
import re
from typing import Literal

import dask.base
import pytest
from sklearn.base import BaseEstimator, clone

import separatrix as sx
from separatrix.estimators.base import param
from separatrix.estimators.base.validation import check_parameters

PACKAGES = "separatrix.estimators.", "separatrix.model_selection."
PUBLIC = [
    each
    for each in (getattr(sx, name) for name in sx.__all__)
    if getattr(each, "__module__", "").startswith(PACKAGES) and each is not sx.GridEdgeWarning
]


@param.define
class Base(BaseEstimator):
    tol: param.Positive | Literal["auto"] | None = "auto"
    shuffle: bool = True


@param.define
class Child(Base):
    alpha: param.NonNegative = param.field(default=1.0, kw_only=False)
    shuffle: bool = param.field(default=False, init=False)


def test_a_class_inherits_adds_and_fixes_parameters():
    assert str(inspect.signature(Child)) == "(alpha=1.0, *, tol='auto')"
    assert repr(clone(Child(2, tol=None))) == "Child(alpha=2, tol=None)"
    assert (Base().shuffle, Child().shuffle) == (True, False)
    assert len({Child(), Child()}) == 2


def test_an_error_lists_a_union_s_constraints_in_order():
    expected = "must be a float in the range (0.0, inf), a str among {'auto'} or None. Got 0"
    with pytest.raises(ValueError, match=re.escape(expected)):
        check_parameters(Child(tol=0))


def test_a_type_with_no_constraint_is_refused():
    with pytest.raises(TypeError, match="must state its constraints"):
        param.define(type("Loose", (), {"__annotations__": {"size": int}, "size": 1}))


def test_a_subclass_may_write_its_own_constructor():
    class Strong(sx.Ridge):
        def __init__(self, strength=2.0):
            super().__init__(strength)
            self.strength = strength

    assert clone(Strong()).fit([[-1], [1]], [-1, 1]).coef_ == pytest.approx([0.5])


def test_dask_tells_fitted_models_apart_and_keeps_their_fits():
    up, down = (sx.Ridge().fit([[0], [1]], y) for y in ([0, 1], [1, 0]))
    assert dask.base.tokenize(up) != dask.base.tokenize(down)
    assert dask.compute(up, dask.delayed(1), scheduler="sync")[0].coef_ == up.coef_


@pytest.mark.parametrize("public", PUBLIC, ids=lambda each: each.__name__)
def test_the_docstring_lists_every_parameter_with_its_default(public):
    text = inspect.getdoc(public)
    for name, parameter in inspect.signature(public).parameters.items():
        (line,) = re.findall(rf"^\**{name}\b.*", text.split("\n\n", 1)[1].split("---\n")[1], re.M)
        if parameter.default is not parameter.empty:
            assert line.endswith(f"default={parameter.default!r}".replace("'", '"'))
