"""Who outranks whom, and who may evict whom. No other part of the engine decides either."""
