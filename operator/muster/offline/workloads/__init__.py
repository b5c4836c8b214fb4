"""What controllers would create for a workload. `table` has the kinds, and each other module an operator."""
