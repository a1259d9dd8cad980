"""Intervals and correlations, which know no paper."""
