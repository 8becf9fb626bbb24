"""Discovery: what the repository already says about a bead, and whether the bead offends it."""
