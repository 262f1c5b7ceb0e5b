"""Several solvers share these factorisations, rank decisions and changes of basis."""
