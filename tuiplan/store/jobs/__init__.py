"""Keeps jobs, and what is still to be asked of the scheduler.

A *managed* job is one of ours, and any other of the user's is *ordinary*. A job of ours is *out*
from its submission until its journals can grow no more.
"""
