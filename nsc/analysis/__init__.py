"""All that follows from a template alone: its weights, its clauses and their graph."""
