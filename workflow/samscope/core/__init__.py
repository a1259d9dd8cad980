"""What every other folder builds on: masks, prompts, seeds, errors, file I/O and the cache."""
