"""One protocol for every batch scheduler."""
