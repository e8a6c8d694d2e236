"""Keeps campaigns: their counts, their pauses, and what is to be announced of them.

A *brake* is a pause that failures have caused. *Forgiven* failures no longer count towards one.
"""
