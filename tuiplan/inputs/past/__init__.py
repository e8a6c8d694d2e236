"""Reads records of past jobs: `history` for the accounts, and `traces` for the simulator."""
