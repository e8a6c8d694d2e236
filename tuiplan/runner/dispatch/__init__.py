"""Decides which bundles to claim and which task starts next. The simulator uses it too."""
