"""Keeps which tasks are on offer to the runners, and which runner has claimed them.

A *bundle* is the tasks that a runner claims at once. A *shelf* is one file of bundles. A *pool* is
the shelves that jobs of one kind claim from.
"""
