"""Speaks to every batch scheduler through one protocol, with a folder for each *backend*.

Others get a backend from `choose`, and its types from `protocol`. The readers of past jobs and of
batch scripts also import the parsers. *Traits* are what sets a scheduler apart, as data.
"""
