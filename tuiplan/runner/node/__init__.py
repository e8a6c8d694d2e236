"""The host that a runner is on: its processes, memory, cores and local disk.

What is read from /proc is seen on Linux alone. Elsewhere a task is its process group. Only the
runner imports from here.
"""
