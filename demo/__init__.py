"""Runs the real tick on a simulated cluster, and holds example task files.

`scenario` is the story that `tuiplan demo` shows. `campaign` runs any tasks, for `simulate`.
"""
