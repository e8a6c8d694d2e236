"""Reads each kind of task file. `task_files` tells the kinds apart."""
