"""Decides which bundles to claim and which task starts next.

`work_source` joins `dispatcher`, which does no I/O, to `pool_client`. A *worker* is the number of a
place in which tasks run one after another. The planner and the simulator import from here too.
"""
