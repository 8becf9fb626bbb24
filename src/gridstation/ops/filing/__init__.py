"""The front door: filing beads, approving them, and reading them."""
