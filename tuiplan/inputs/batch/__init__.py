"""Reads batch scripts for sbatch and qsub as tasks. `scripts` is the way in.

A *dialect* is the scheduler that a script was written for. A *starter* is the bash that starts a
script as that scheduler would.
"""
