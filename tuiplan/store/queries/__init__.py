"""Answers what commands and the dashboard ask. Only `accounts.save_samples` writes."""
