"""What a task finds around it: its variables, limits, job id and scratch directories.

An *origin* is the shell that tasks were added from, with its directory and variables. A *site* is
the cluster, as its administrators have set it up. The runner uses `surroundings`, and others may
import `environment` and `inherited`.
"""
