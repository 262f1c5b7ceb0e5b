"""From files and data frames to models: reading, typing and encoding columns, and tuning."""
