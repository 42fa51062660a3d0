"""Times to an event: parametric, Cox and cure models."""
