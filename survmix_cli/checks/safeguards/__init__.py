"""Known mistakes that give plausible numbers. Each is mended, or else the user is asked."""
