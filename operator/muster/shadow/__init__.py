"""`muster shadow`: follows what another scheduler binds, and compares it with what muster would do."""
