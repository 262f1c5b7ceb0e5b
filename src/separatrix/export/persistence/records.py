"""The model file's records: the name of each in a file, its class, and its fields.

These names are a format, which docs/model-file.md documents, so they stay when the code's change.
A field that is written `field:attribute` is held by an attribute of another name.
"""

from functools import cache
from typing import NamedTuple

from separatrix.solvers.problem import Certificate


class Record(NamedTuple):
    name: str
    kind: type
    attributes: dict[str, str]  # by the name of the field


def _record(name: str, kind: type, fields: str) -> Record:
    pairs = (field.partition(":") for field in fields.split())
    return Record(name, kind, {field: attribute or field for field, _, attribute in pairs})


_CERTIFICATE = _record("Certificate", Certificate, "converged gap proven solver iterations")


@cache
def _all_records() -> list[Record]:
    # Only a table model needs these, and they import the table libraries, which is slow.
    from separatrix.io.kinds import Kind
    from separatrix.io.notation import Notation
    from separatrix.io.words import WordRule
    from separatrix.tabular.encoding import TERM_RECORDS
    from separatrix.tabular.links import Calibration

    return [
        _CERTIFICATE,
        _record("Kind", Kind, "name kind reason"),
        _record("Link", Calibration, "slope offsets"),
        _record("Notation", Notation, "unit has_minutes"),
        _record("WordRule", WordRule, "word run"),
        *(_record(name, *layout) for name, layout in TERM_RECORDS.items()),
    ]


def record_named(name: str) -> Record:
    if name == _CERTIFICATE.name:
        return _CERTIFICATE
    return {record.name: record for record in _all_records()}[name]


def record_for(value: object) -> Record | None:
    """Return the record that holds values of exactly this class, if there is one."""
    if type(value) is Certificate:
        return _CERTIFICATE
    if not (hasattr(value, "_fields") or hasattr(value, "__dataclass_fields__")):
        return None
    return next((record for record in _all_records() if record.kind is type(value)), None)
