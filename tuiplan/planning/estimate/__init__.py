"""Predicts run times, memory and waits in the queue from what has been seen.

A task has *outlasted* a job if the job's walltime cut it off, so its time there is a lower bound.
Other packages may import `learning`.
"""
