"""Prompting: people place points better than automated strategies do."""
