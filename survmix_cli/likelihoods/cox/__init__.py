"""Cox models. The baseline hazard is profiled out, so each is an ordinary Likelihood of θ.

Matrices here are (rows, columns), as sparse products want them.
"""
