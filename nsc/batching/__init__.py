"""The ground dataset: its queries and targets, its parts, and the batches that are cut from it."""
