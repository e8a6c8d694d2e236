"""Decides, pool by pool, which jobs to ask for beside those that are out.

A *ladder* is a mix of job sizes that waits in a busy queue, so that one of them fits the next gap.
Other packages may import `demand.Demand` and `coverage.patience`.
"""
