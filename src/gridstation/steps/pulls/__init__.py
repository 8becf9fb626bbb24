"""Delivery by pull request: its title and body, the push, and following it to its merge."""
