"""Whether a model suits its data, and how far its results can be relied on."""
