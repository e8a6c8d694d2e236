"""When the unfinished tasks will end, as a range, or why that cannot be known."""
