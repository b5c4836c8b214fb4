"""Turns other schedulers' queues into TeamQueues."""
