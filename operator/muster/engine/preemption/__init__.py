"""The choice of pods that must go for a unit to fit, and the evictions that are under way."""
