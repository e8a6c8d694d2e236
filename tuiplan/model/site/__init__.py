"""Describes a site: its machine, its limits, its kind of scheduler, and what directives ask."""
