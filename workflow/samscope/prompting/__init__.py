"""The Prompting paper's experiments: strategies against clicks, and fine-tuning."""
