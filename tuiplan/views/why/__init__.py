"""Why a task or a job is where it is, followed to the root, and what mends it."""
