"""What was read and what was fitted, in tables, words and interval plots."""
