"""An estimator's parameters, each declared in one line with its type, constraint and default.

    @param.define
    class Model(BaseEstimator):
        alpha: param.NonNegative = param.field(default=1.0, kw_only=False)
        tol: param.Positive | Literal["auto"] = "auto"

A `bool`, a `Literal` of strings and None constrain a parameter by themselves. Any other type states
scikit-learn's constraints in `Annotated`. A union lists its members' in order, as errors name them.
"""

import inspect
from collections.abc import Callable
from dataclasses import Field, field, make_dataclass
from numbers import Real
from typing import Annotated, Any, Literal, dataclass_transform, get_args, get_origin

from numpy.typing import ArrayLike

from separatrix._compat.sklearn import Hidden, Interval, StrOptions, set_constraints
from separatrix.estimators.base import validation
from separatrix.runtime.arrays import Seed

Positive = Annotated[float, validation.POSITIVE]
OptionalPositive = Annotated[float | None, None, validation.POSITIVE]
PositiveOrInfinite = Annotated[float, Interval(Real, 0, None, closed="right")]
NonNegative = Annotated[float, Interval(Real, 0, None, closed="left")]
Finite = Annotated[float, Interval(Real, None, None, closed="neither")]
Fraction = Annotated[float, Interval(Real, 0, 1, closed="both")]
Count = Annotated[int, validation.COUNT]
AtLeastOne = Annotated[int, validation.AT_LEAST_ONE]
Array = Annotated[ArrayLike, "array-like"]
Function = Annotated[Callable[..., Any], callable]
ClassWeight = Annotated[dict[Any, float] | str | None, *validation.CLASS_WEIGHT]
Jobs = Annotated[int | None, *validation.N_JOBS]
RandomState = Annotated[Seed, "random_state"]
Verbose = Annotated[int, "verbose"]
# scikit-learn gives this default to a parameter that it is retiring, so copied settings hold it.
Deprecated = Annotated[Literal["deprecated"], Hidden(StrOptions({"deprecated"}))]


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def define[Class: type[Any]](kind: Class) -> Class:
    """Give a class the `__init__` and the constraints of its own and its bases' parameters.

    They are written as a dataclass's fields are, and are keyword-only unless they say otherwise.
    The class does not become a dataclass, because Dask identifies and copies one by its fields
    alone, and so would take two fitted models for the same.
    """
    kind._declared = {}
    for name, hint in inspect.get_annotations(kind, eval_str=True).items():
        given = vars(kind)[name]
        spec = given if isinstance(given, Field) else field(default=given, kw_only=True)
        kind._declared[name] = spec, _constraints(hint)
        setattr(kind, name, spec.default)
    declared: dict[str, tuple[Field, list[object]]] = {}
    for each in kind.__mro__:
        for name, declaration in vars(each).get("_declared", {}).items():
            declared.setdefault(name, declaration)
    fields = [(name, object, spec) for name, (spec, _) in declared.items() if spec.init]
    init = vars(make_dataclass(kind.__name__, fields, eq=False, repr=False))["__init__"]
    init.__annotations__ = {}  # Expanded aliases would bury the names in `help`.
    kind.__init__ = init
    set_constraints(kind, {name: declared[name][1] for name, *_ in fields})
    return kind


def _constraints(hint: object) -> list[object]:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return list(arguments[1:])
    if origin is Literal:
        return [StrOptions(set(arguments))]
    if hint is bool or hint is type(None):
        return ["boolean" if hint is bool else None]
    if not arguments:
        raise TypeError(f"A parameter of type {hint} must state its constraints in Annotated.")
    return [rule for member in arguments for rule in _constraints(member)]
