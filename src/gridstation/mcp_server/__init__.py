"""`grid mcp`: the table of operations, as tools for the agent in a person's editor."""
