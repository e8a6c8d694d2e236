"""What executes inside a job. Standard library only."""
