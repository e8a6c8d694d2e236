"""Takes in what has happened to jobs and tasks, and acts on it."""
