"""Writing results to the terminal, to JSON and to a folder."""
