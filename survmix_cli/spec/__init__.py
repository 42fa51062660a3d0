"""A YAML file, checked and frozen. Errors name the line. Nothing here imports NumPy."""
