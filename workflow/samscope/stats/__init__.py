"""Bootstrap intervals, correlations, and the cells of result tables."""
