"""Describes what a user asks to be changed, and of which tasks or jobs."""
