"""Gangs: who their members are, and whether they have a quorum."""
