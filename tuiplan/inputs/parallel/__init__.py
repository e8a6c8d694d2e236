"""Reads a command line of GNU parallel as tasks. `commands` is the way in.

It was written from that program's behaviour.
"""
