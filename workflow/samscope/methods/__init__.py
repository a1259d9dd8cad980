"""Ways to prompt a model for an object, and the one evaluation that runs them."""
