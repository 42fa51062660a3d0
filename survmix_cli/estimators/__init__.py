"""One Estimator for each method, and the dispatcher that chooses among them."""
