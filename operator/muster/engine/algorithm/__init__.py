"""The scheduling algorithm: the steps of one attempt at one unit. They decide, and change nothing."""
