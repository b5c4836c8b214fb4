"""The HTTPS port for probes and metrics."""
