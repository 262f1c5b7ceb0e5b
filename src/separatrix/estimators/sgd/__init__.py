"""The estimators that are trained by stochastic gradient steps."""
