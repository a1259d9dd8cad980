"""Statistics over the tidy tables."""
