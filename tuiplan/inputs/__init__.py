"""Reads what users bring into the model: task files, machine files, scripts and logs.

A *place* is where a value stood, such as `tasks.csv, line 3`. Bad input raises `InputError`, which
names it. Other packages may import any module.
"""
