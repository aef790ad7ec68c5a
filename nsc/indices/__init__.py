"""Integer arrays and their algebra: indices, links, sorting, hashing and walks over graphs."""
