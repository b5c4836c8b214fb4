"""What people are told, and what was last written."""
