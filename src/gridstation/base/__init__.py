"""What every package may use: errors, text, files, SQLite and the grid home."""
