"""Finds where each task can run within the limits, or the reason that it can run nowhere.

A *booking* is what a task holds while it runs: its cores, memory, GPUs and disk.
Other packages may import `options`, `booking.Unfit`, `limits`, `routing` and `job_space`.
"""
