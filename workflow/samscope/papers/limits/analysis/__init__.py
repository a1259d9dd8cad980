"""The Limits paper's tables and figures, computed from the experiments' results."""
