"""threadpoolctl's private access to the functions of a loaded library."""

from collections.abc import Callable

from threadpoolctl import LibController


def openblas_controls(blas: LibController) -> tuple[Callable[[], int], Callable[[int], None]]:
    """Return OpenBLAS's own getter and setter of its number of threads."""
    getter = blas._get_symbol("openblas_get_num_threads")
    return getter, blas._get_symbol("openblas_set_num_threads")
