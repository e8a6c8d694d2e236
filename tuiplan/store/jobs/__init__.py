"""Keeps jobs, ours and the user's others, and what is still to be asked of the scheduler."""
