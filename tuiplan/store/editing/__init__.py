"""Adds tasks, changes them, cancels them and queues them again.

An action's *variants* are its distinct pairs of needs and setup, and a task's *kind* is the number
of its variant. A task is *set aside* when its file no longer has it, or it was forgotten.
"""
