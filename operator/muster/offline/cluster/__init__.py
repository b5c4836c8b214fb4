"""A cluster in memory, built from files or from a copy of a live one."""
