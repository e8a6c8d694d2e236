"""Hands tasks to runners, and records what their attempts make of them.

A task's attempts are numbered. Its *serial* is the highest number that is spent, and its *floor*
the last number before it was resubmitted. A *slice* is an attempt that saved its state and ended.
"""
