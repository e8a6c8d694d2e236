"""Holds the commands that only look."""
