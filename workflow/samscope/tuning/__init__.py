"""From a poor audit to usable masks: tuning a model, and segmenting new images with it."""
