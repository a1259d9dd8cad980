"""A parser for each label format. `LABEL_FORMATS` in datasets/registry.py lists them."""
