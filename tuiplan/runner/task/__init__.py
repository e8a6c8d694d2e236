"""Watches a running task, and judges how it ended.

An *attempt* is one run of a task. `attempt.Attempt` owns all that a job of the task's own would.
Others may import the verdicts in `verdict`.
"""
