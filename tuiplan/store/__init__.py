"""A home's database. All SQL lives here."""
