"""Readers that turn raw folders into object sets."""
