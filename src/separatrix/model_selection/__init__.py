"""Choosing among models by cross-validation, with each fold's work shared along the grid."""
