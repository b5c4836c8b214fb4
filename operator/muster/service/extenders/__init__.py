"""The client of HTTP extenders."""
