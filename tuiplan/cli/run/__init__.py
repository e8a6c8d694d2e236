"""Holds the commands that plan tasks, add them and see them through."""
