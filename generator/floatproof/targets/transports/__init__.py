"""The ways to reach a user's own code."""
