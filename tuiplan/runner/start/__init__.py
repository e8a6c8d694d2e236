"""Starts an attempt: its files, its shell and its first process.

The runner uses `starter`. A *step* is here a line of `pre_exec` or a like field, and a *sandbox*
the directory that a task's files are staged in. Others may import `activation`, `paths` and
`shell`.
"""
