"""The figures, each drawn on a blank Figure. Matplotlib is imported only when one is drawn."""
