"""The scheduling queue: order, backoff, and what wakes whom."""
