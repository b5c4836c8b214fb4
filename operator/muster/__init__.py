"""A Kubernetes scheduler with live profiles and gangs that start whole."""
