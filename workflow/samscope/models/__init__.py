"""Networks, their weights and their stored features."""
