"""Defines tasks, jobs, machines and plans as frozen data. Nothing here reads or writes a file.

Every package above the runner may import any of it.
"""
