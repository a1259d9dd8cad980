"""Our own comparison of models, on a fixed suite of generated images."""
