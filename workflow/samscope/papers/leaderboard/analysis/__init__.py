"""The tables and the figure of the leaderboard."""
