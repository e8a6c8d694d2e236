"""Grid Engine and its forks. A *complex* is a resource, and a *slot* is a core."""
