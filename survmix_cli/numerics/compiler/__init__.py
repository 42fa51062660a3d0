"""From Python to machine code: numba for the fitters' loops, and its LLVM for the families' formulas.

A fitter takes a family's compiled formula by its address, so each is compiled once, whatever the other is.
"""
