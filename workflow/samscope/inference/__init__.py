"""Running a model on an object set: from cached embeddings, in tiles, or as a user wrote it."""
