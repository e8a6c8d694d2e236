"""Carries out a key that changes something: it asks where needed, acts, and says how it went."""
