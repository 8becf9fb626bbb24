"""Coding agents: which one runs, on which model, and what its output means."""
