"""Which steps run in a leased slot, and what a station asks of the worker that has it."""
