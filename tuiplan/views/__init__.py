"""Works out what commands, the dashboard and the Python API show. Nothing here changes a home.

A front end starts from `home_view.HomeView`, and may import any module for its types.
"""
