"""Shows plans without storing them: for a file's tasks, or under each objective."""
