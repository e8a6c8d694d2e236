"""Keeps a home's files, and decides which host may write its database.

The *owner* is the host with the latest claim, and other hosts read a *published* copy. An action
waits in the *inbox* until the owner has applied it. Front ends reach `access`, `inbox`, `ownership`
and `recovery` only through the client.
"""
