"""Search by words and by meaning, and the decision records that it covers."""
