"""`muster simulate`: a workload played in virtual time, and its report."""
