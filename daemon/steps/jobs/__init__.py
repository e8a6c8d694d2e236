"""Deals with the scheduler: submits jobs, polls them, and gives them up.

A job's *claim* is a file that either its runner or the daemon wins, so a job that is given up can
never run a task. Only the daemon imports from here.
"""
