"""Keeps campaigns: their counts, their pauses, and what is to be announced of them."""
