"""The Prompting paper's tables and figures, made from the results of its experiments."""
