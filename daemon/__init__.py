"""The tick, its steps, and the service that runs it."""
