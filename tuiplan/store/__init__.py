"""The home and its database. All SQL lives here."""
