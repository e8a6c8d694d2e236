"""All that a user can change."""
