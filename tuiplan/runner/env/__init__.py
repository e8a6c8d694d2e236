"""What a task finds around it: its variables, limits, job id and scratch directories.

An *origin* is the shell that tasks were added from, with its directory and variables.
"""
