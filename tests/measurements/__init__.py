"""The scripts behind docs/measurements.md. Run one with `tests` on PYTHONPATH."""
