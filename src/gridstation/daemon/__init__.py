"""The resident process: starting it, serving from it, reloading it and stopping it."""
