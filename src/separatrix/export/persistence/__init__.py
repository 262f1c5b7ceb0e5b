"""The model file, which holds data and no code. Its format is in docs/model-file.md."""
