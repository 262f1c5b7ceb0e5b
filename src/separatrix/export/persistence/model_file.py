"""Models are saved and loaded here, in the format that docs/model-file.md describes."""

import hashlib
import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from separatrix import __version__
from separatrix.export.files import replacing
from separatrix.export.persistence.codec import Encoder, decode
from separatrix.export.persistence.migrations import migrated
from separatrix.runtime.arrays import Array

VERSION = 2
MARK = rb'(?s)\A.{8}\{"__metadata__":\{.*"format":"separatrix"'
_DOCUMENT = "document"
_FAULTS = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


class ModelFileError(ValueError):
    """The file is not a model, is damaged, or is from a later release."""


def save(model: BaseEstimator, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a fitted model to one file, which holds data and no code.

    The file appears whole or not at all.

    Parameters
    ----------
    model : any of separatrix's estimators, a `TableModel`, or a search over them
    path : str or path
    overwrite : bool, default=False
        Whether to replace a file that is not a saved model. A saved model is always replaced.

    Examples
    --------
    >>> import tempfile
    >>> from separatrix import Ridge, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(Ridge(alpha=2).fit([[-1], [1]], [-1, 1]), f"{folder}/ridge.model")
    ...     load(f"{folder}/ridge.model").predict([[4]]).round(9).tolist()
    [2.0]
    """
    encoder = Encoder()
    document = encoder.encode(model)
    check_is_fitted(model)
    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    tensors = encoder.tensors | {_DOCUMENT: np.frombuffer(text.encode(), np.uint8)}
    about = {"format": "separatrix", "version": str(VERSION), "written_by": __version__}
    content = safetensors.numpy.save(tensors, about | {"sha256": _digest(tensors)})
    with replacing(Path(path), MARK, overwrite) as file:
        file.write(content)


def load(path: str | os.PathLike[str]) -> BaseEstimator:
    """Read a model that `save` or ``separatrix fit`` wrote. Loading runs no code from the file."""
    with open(path, "rb") as file:
        is_marked = b'"separatrix"' in file.read(1000)
    try:
        with safe_open(path, "numpy") as file:
            about = file.metadata() or {}
            if about.get("format") != "separatrix":
                raise ValueError("its format is not named")
            if (version := int(about["version"])) > VERSION:
                raise ModelFileError(
                    f"{path} has format version {version}, from a newer separatrix. "
                    f"This one, {__version__}, reads up to version {VERSION}: upgrade it."
                )
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
        if version < 1 or _digest(tensors) != about["sha256"]:
            raise ValueError("its checksum does not match")
        document = json.loads(tensors[_DOCUMENT].tobytes(), object_hook=partial(migrated, version))
        model = decode(document, tensors)
        check_is_fitted(model)
    except ModelFileError:
        raise
    except (SafetensorError, *_FAULTS) as error:
        problem = f"is damaged ({error})" if is_marked else "is not a separatrix model file"
        raise ModelFileError(f"{path} {problem}.") from error
    return model


def _digest(tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).reshape(-1).data)
    return digest.hexdigest()
