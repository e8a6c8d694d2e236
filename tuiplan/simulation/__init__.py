"""An event-driven cluster on a virtual clock."""
