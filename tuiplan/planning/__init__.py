"""Decides which jobs to submit for some tasks. It computes, and reads and writes nothing.

    tasks -> estimate -> fit -> provision -> pack -> jobs -> bundles

The one way in is `planner.plan`, which the daemon and every view call. Its constants are in
`tuning`, and `notes` words its remarks for the user.

A *pool* is the tasks that the same jobs may take. There may be millions of tasks, so they are kept
in columns, and an array called `tasks` holds positions in those columns, not ids.
"""
