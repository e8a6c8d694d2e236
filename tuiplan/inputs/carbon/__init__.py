"""Reads the grid's carbon intensity from a file or a service."""
