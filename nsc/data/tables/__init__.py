"""Files, data frames and cursors as named columns of ids, numbers, times and labels."""
