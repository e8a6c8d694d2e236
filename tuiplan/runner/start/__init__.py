"""Starts an attempt: its files, its shell and its first process. `starter` is the way in."""
