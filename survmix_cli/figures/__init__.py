"""Each figure, drawn on a blank matplotlib Figure. Nothing here imports matplotlib until then."""
