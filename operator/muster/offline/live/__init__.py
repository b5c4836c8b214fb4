"""A running cluster as `top` and `dashboard` see it, with the user's credentials and without writing."""
