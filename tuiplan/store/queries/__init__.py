"""Answers what commands and the dashboard ask. Nothing here writes."""
