"""What comes in: the kopf handlers, and list + watch for the other kinds."""
