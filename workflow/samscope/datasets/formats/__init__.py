"""The label formats, with one parser for each."""
