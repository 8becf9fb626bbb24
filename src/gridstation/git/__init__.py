"""Worktrees, commits, rebases and delivery."""
