"""Keeps a home's tasks, jobs and attempts in SQLite. All SQL lives here.

Each function takes the open `db.database.Store` first. Other packages may import any module.
A room imports only those before it: db, tasks, campaigns, jobs, graph, pools, attempts, queries,
editing, planning, export.
"""
