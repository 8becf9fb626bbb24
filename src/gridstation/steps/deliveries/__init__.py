"""The ways in which a change that has passed reaches the base. `protocol.py` says what each must do."""
