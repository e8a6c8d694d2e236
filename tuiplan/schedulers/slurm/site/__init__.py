"""Finds a Slurm site's queues, nodes and limits, as they are to one user."""
