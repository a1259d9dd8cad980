"""Hot stages, each timed beside its baseline in the same run."""
