"""Hands tasks to runners, and records what their attempts make of them."""
