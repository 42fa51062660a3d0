"""What each method maximises, as a function of θ with its gradient and Hessian.

A likelihood evaluates a batch of θ at once, and each is called a member of the batch. Starts,
refits and profiles are all batches, so that NumPy's loops are long even on small data.
"""
