"""Holds the steps of a tick, one verb to a file. `daemon.tick` calls them in order."""
