"""What the commands do for counts, proportions and measurements, where that differs from lifetimes."""
