"""Reads what users bring into the model: task files, machine files, scripts and logs.

Bad input raises `InputError`, which names the place. Other packages may import any module.
"""
