"""Seats: operator roles that an interactive agent occupies, each with a disc of notes."""
