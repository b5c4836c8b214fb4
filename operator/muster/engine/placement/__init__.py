"""The search for nodes. It tries things in transactions, and owns no state of the cluster."""
