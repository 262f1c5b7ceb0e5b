"""The `separatrix` command has one small file for each subcommand."""
