"""A reader for each scheduler's record of past jobs."""
