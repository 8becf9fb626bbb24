"""Finds the setup and plan of a Python project. `commands.py` puts the parts together."""
