"""Which atoms are true, and by which groundings: from `Logic` and `Columns` to a `Solution`."""
