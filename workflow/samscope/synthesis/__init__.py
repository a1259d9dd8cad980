"""Generators of object sets."""
