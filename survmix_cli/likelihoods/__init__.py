"""What each method maximises, as a function of θ with its gradient and Hessian."""
