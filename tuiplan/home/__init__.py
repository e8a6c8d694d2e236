"""A home's files: its paths, its owner, the inbox, and recovery."""
