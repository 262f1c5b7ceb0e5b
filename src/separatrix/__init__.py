"""Linear models that reach their optimum, quickly, with scikit-learn's interface."""

import lazy_loader

__version__ = "0.1.0"

# The names that __init__.pyi lists are imported on first use, so that `separatrix --help` need not
# wait for scikit-learn and Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
