"""The weighted linear mixed model: ML and REML, pseudo-likelihood, and small-sample inference."""
