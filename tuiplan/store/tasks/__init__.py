"""Holds what all other rooms need of a task's row: its state, its spec, its hold and its recall."""
