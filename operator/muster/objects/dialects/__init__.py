"""The ways of declaring a gang, a module each. `table` lists them."""
