"""Shows one part of the home in each pane. `pane.Pane` is what they have in common."""
