"""The simulated cluster's scenario, and example task files."""
