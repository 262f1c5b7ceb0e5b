"""The `separatrix` command: one small file a subcommand."""
