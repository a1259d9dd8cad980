"""The networks, their weights and their cached embeddings."""
