"""PodTopologySpread, and the selectors that its default constraints borrow."""
