"""Draws tables, timelines and dialogs, whatever they show."""
