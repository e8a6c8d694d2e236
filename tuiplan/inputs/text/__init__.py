"""Reads text, tables, dates and single values as people and their programs save them."""
