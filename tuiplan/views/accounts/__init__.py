"""Works out what the work has cost, and how well it used what it held."""
