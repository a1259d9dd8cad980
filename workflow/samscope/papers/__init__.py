"""Each paper's artifacts and claims."""
