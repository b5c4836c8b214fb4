"""Keeps a scheduler in step with the policy that users write, and says what is in force."""
