"""Running `setup`, plans and commit hooks on a clean checkout, and telling whose fault a failure is."""
