"""Deals with the scheduler: submits jobs, polls them, and gives them up."""
