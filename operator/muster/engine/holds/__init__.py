"""Room that is kept for pods that are not bound: nominations, reservations and waits in Permit."""
