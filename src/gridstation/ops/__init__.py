"""What the verbs do. Each is a function that returns a value, and prints nothing."""
