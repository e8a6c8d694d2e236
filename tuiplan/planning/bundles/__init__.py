"""Decides which tasks to offer to the runners, and cuts them into bundles.

A *shelf* is a set of bundles that is published together. The daemon imports `publishing` and
`cutting`.
"""
