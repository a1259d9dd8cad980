"""Properties of an object that predict how well SAM segments it."""
