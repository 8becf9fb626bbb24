"""Filing beads, approving them, and reading them."""
