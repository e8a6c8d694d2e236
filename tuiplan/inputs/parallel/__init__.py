"""A command line of GNU parallel, read as tasks. It was written from that program's behaviour."""
