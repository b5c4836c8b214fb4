"""From pending pods to queued units: PreEnqueue, and the grouping of a gang's members."""
