"""Answers each of Slurm's commands in the module of its name."""
