"""Holds the commands, which reach a home only through `tuiplan.client`.

`main` names the module of each command. Users' service files run `daemon` by its module's name, so
that must not move. Nothing here is for other packages to import.
"""
