"""Runs jobs on other machines: both the station's end and the worker's."""
