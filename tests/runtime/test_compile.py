import pkgutil
from importlib import import_module
from typing import get_args, get_origin, get_type_hints

from numba.extending import is_jitted

import separatrix


def test_kernels_return_nothing_that_a_pending_ctrl_c_could_crash():
    names = [found.name for found in pkgutil.walk_packages(separatrix.__path__, "separatrix.")]
    modules = [import_module(name) for name in names if not name.endswith("__main__")]
    kernels = {each for module in modules for each in vars(module).values() if is_jitted(each)}
    assert len(kernels) > 40
    for kernel in kernels:
        returned = get_type_hints(kernel.py_func)["return"]
        parts = get_args(returned) if get_origin(returned) is tuple else [returned]
        assert set(parts) <= {type(None), bool, int, float}, kernel
