"""Arrays in, a frozen Fit out. Nothing here knows a column name, a file or a terminal.

Every likelihood evaluates a batch of parameter vectors at once. Refits, starts, profile ends and
numerical differences are all batches, so small problems still fill NumPy's vector loops.
"""
