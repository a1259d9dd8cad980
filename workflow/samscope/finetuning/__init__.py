"""`samscope tune`: fine-tuning SAM on a user's labelled images."""
