"""The commands that work on files, or on a copy of a cluster, and write nothing to it."""
