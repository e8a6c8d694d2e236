"""The accounts as one page of HTML that needs nothing else."""
