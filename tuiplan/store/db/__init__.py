"""Opens and migrates the database, and keeps single values beside its tables."""
