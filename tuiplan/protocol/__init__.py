"""The files that the daemon and runners share, read and written with the standard library alone.

`jobdir` describes a job's directory, and `shelves` the pools' directory. A *bundle* is the tasks
that a runner claims at once, and a *gate* is where tasks wait for their parents. Any module here
may be imported.
"""
