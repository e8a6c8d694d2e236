"""Slurm, read through delimited output with named fields."""
