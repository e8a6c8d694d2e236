"""Decides what may happen and when, in pure functions that import only the model.

A *brake* pauses work that keeps failing. A queue is *narrowed* to what one job may use of it. Other
packages may import any module.
"""
