"""What was read and what was fitted, in tables and in words."""
