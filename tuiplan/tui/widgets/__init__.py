"""Draws tables, timelines and dialogs. A mark is a styled text, and a lane a timeline's line."""
