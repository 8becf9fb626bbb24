"""What the station learns about a change without a model."""
