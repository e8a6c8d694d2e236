"""Packs tasks into workers, workers into nodes and nodes into jobs, and picks the best packing.

The *horizon* is the most work that one worker is given. Only `planning` imports this folder.
"""
