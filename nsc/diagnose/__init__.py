"""What a template and a dataset together show to be wrong or doubtful, in the user's terms."""
