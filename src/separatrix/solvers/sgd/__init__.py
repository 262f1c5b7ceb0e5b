"""Stochastic gradient methods: `steps` runs an epoch, `rules` vary the step, `training` loops."""
