"""The steps that run the Limits paper's experiments."""
