"""A model file holds data and no code. Its format is in docs/model-file.md."""
