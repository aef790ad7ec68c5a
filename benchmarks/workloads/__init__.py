"""What the rows compute. Each function takes a row's sizes, and uses nsc's public API alone."""
