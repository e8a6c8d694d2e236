"""Simulates a batch cluster on a virtual clock, for `simulate`, the demo and the tests.

A *unit* is what a job holds and what can fail: a node, or a partition that has no children.
Other packages may import every module here.
"""
