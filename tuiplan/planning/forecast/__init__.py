"""Predicts when the unfinished work will end, by playing it through many times.

A *stage* is a set of like tasks that flow through the nodes together. The views import both
`trials` and `supply`.
"""
