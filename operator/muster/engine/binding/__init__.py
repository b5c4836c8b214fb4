"""From a plan to bound pods: Reserve, Permit, and the binding protocol."""
