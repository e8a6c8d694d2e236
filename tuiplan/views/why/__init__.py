"""Says why a task or a job is where it is, followed to the root, and what mends it.

A *fix* is a change with which to run something again. A *remedy* is advice with its command.
Front ends ask through `HomeView`, and import the types of `answer`.
"""
