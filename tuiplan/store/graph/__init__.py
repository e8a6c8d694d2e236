"""Keeps which tasks wait for which.

A *gate* is one list of parents, which all tasks that wait for just those parents share.
"""
