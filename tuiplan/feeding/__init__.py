"""Adds tasks bit by bit and follows them, for the Executor, `parallel` and Snakemake.

An order is a task from the moment that it is asked for. Other packages may import `feeder`.
"""
