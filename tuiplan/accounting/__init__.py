"""HS06, energy and CO2."""
