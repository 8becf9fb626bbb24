"""The spec: an architect writes it, the station checks it, and a committee grades it."""
