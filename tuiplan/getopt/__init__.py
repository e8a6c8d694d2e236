"""Reads the options of other programs, as those programs do.

`scanner` is the one scanner, and `sbatch` has the one grammar that several layers need. Any other
grammar stands beside the code that uses it. The runner's zipapp holds this package, so it imports
only the standard library.
"""
