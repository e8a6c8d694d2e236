"""Task files, machine files and accounting logs, read into the model."""
