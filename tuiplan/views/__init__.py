"""What commands, the dashboard and the Python API show. Nothing here changes a home."""
