"""Works out what the work has cost, and how well it used what it held.

Front ends start from `home_accounts.Accounts`. The *grid* is the carbon intensity over time.
"""
