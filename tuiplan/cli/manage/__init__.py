"""Holds the commands that set a home up, or change the work that is in it."""
