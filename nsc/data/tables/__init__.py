"""Files, data frames and cursors as named columns of ids, numbers, times and labels.

A source only gives its columns (`sources`). Each becomes an array or Arrow text (`cells`), and
from there on nothing depends on the source: `Table` converts the cells to what they are for.
"""
