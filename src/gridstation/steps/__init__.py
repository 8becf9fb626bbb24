"""What happens to a bead: the steps, the circuits that order them, their prompts, and the deliveries."""
