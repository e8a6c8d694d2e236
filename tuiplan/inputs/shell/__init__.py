"""Judges and writes lines of bash, so that a user's command means what it says."""
