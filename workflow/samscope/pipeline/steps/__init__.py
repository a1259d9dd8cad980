"""What the rules run, by topic. Those of one paper alone are in its own folder."""
