"""Gives the planner its input, and keeps the jobs that it has planned."""
