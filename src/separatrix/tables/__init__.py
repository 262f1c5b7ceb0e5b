"""From a file to a model: reading, typing and encoding columns, and an honest test."""
