"""Lean, immutable views of Kubernetes objects: only what scheduling reads, in the form it reads it."""
