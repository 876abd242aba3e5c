"""Scores, comparisons, reports, submissions and the leaderboard."""
