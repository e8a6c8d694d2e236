"""Makes tasks of records.

A *record* is one task's fields by name, from a row of a table, from TOML or JSON, or from Python.
"""
