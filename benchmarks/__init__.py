"""Races muster against the real kube-scheduler on a real API server."""
