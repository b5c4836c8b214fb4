"""What is where: the nodes as columns, the pods placed on them, and the transaction that undoes trials."""
