"""In stochastic gradient descent, `steps` runs an epoch, `rules` vary it, and `training` loops."""
