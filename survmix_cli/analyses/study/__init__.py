"""`survmix study`: simulate experiments from a stated truth, fit them, and see how the models do."""
