"""A file, to typed columns and a response, to design matrices."""
