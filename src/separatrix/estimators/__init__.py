"""The public estimators: each validates, states its problem and stores the solution."""
