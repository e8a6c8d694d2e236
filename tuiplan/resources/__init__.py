"""Finds the cores, hosts and GPUs that this process may use, with the standard library alone.

Any module here may be imported.
"""
