"""OpenTelemetry: a trace for each session, with a span for each step. It is made from the ledger, after the fact."""
