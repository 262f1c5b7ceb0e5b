"""Every private name of scikit-learn, Numba and threadpoolctl that the package uses."""
