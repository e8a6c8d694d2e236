"""Shows a home in a Textual dashboard, and changes it at a key.

Other packages may import only `app`. It builds on `flows`, then `panes`, then `widgets`.
"""
