"""`muster explain`: what the scheduler makes of some pods now."""
