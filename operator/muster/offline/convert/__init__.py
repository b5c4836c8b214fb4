"""`muster convert`: other schedulers' configuration as muster's objects."""
