"""Ways to prompt a model for an object."""
