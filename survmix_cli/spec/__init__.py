"""Reading and checking a YAML spec. Errors name the line. Nothing here imports NumPy."""
