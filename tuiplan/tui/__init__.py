"""Shows a home in a Textual dashboard, and changes it at a key.

Other packages may import only `app`. It builds on `flows`, then `panes`, then `widgets`. Textual
finds handlers, and the styles of `dashboard.tcss`, by the names of classes.
"""
