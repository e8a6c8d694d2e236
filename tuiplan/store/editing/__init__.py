"""Adds tasks, changes them, cancels them and queues them again."""
