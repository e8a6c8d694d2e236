"""Reads machine files, and lays them and the shell's settings over what was detected."""
