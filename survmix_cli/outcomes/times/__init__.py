"""Times to an event, with a parametric distribution and perhaps a cured fraction."""
