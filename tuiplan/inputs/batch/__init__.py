"""Batch scripts for sbatch and qsub, read as tasks."""
