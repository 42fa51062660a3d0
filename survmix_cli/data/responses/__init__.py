"""Each layout of a response, read from its columns to lifetimes or values."""
