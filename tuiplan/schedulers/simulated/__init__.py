"""A simulated cluster behind the protocol of the real ones."""
