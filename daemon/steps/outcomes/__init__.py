"""Takes in what has happened to jobs and tasks, and acts on it.

To *settle* a job is to take back all that it held. It was *fruitless* if it finished no task. Only
the daemon imports from here.
"""
