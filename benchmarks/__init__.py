"""Speed, memory and waste, each beside its baseline. `make bench` runs them all."""
