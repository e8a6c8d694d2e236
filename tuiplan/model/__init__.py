"""Tasks, jobs, machines, states and units: frozen data, no I/O."""
