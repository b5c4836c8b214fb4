"""A Score plugin and a Permit plugin for muster."""
