"""Machine files that ship with tuiplan."""
