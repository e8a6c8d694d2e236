"""Keeps a home's work going, and checks that it can.

A *tick* is one pass over the home: `tick` calls the `steps` in order, and `service` keeps ticks
coming. Others may import `service`, `doctor`, `here` and `manifests`.
"""
