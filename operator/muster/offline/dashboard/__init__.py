"""`muster dashboard`: a live, read-only page, drawn here and served on loopback."""
