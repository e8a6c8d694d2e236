"""Adding tasks bit by bit and following them, for the Executor and the Snakemake plug-in."""
