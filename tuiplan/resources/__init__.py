"""The cores and hosts that this process may use."""
