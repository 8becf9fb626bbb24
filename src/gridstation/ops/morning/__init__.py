"""The morning's operations: the report, and the review, merge, rejection and revert of changes."""
