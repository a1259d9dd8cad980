"""Limits: SAM fails on tree-like objects, and on those of low contrast."""
