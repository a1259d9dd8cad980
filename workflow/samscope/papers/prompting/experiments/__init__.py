"""The steps that run the Prompting paper's experiments."""
