"""The steps of a tick, one verb to a file."""
