"""`samscope segment`: making masks for images that have none."""
