"""Writes a home as versioned JSON, and reads it back."""
