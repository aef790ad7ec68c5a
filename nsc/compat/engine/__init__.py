"""What runs behind the API: compiling, numbering, cutting batches and stepping weights."""
