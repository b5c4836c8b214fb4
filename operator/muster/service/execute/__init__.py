"""What goes out: the engine's decisions, as writes to the API server."""
