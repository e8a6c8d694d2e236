"""Plans, and keeps the right tasks on offer to the runners."""
