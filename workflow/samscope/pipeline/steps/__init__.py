"""The steps that both papers' rules run. A step of one paper alone is in that paper's folder."""
