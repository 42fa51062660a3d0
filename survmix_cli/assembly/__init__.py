"""From a spec's names to a model's arrays, keeping the names for the way back."""
