"""Lifecycles, admission, brakes and back-off, as pure functions."""
