"""The files that the daemon and runners share. Standard library only."""
