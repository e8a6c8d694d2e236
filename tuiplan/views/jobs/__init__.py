"""Shows one job: its workers, its files, and what its tasks wrote."""
