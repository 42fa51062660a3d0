"""From a model to the highest maximum of its likelihood, and refits from there."""
