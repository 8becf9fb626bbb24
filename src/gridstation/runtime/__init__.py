"""Starts, adopts, limits, confines and stops the processes of jobs."""
