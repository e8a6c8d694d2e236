"""Tasks and limits in, jobs out."""
