"""Vended files, such as skills and roles: which of them apply, and the one writer that places them."""
