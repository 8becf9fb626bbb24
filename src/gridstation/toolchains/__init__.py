"""Finds a repository's setup, plan, siblings and hooks from what it declares. `table.py` lists the toolchains."""
