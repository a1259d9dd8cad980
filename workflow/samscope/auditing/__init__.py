"""`samscope audit`: how SAM does on a user's own images, why, and how to prompt it."""
