"""`grid eval`: puts labelled changes through the real checks and critics, in a scratch station, and scores them."""
