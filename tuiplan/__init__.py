"""Pack many tasks into few batch jobs, and see them through."""
