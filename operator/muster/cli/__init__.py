"""The `muster` command: one module a subcommand."""
