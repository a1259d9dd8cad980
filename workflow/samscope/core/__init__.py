"""What every other folder builds on: masks, seeds, errors, whole files and the content store."""
