"""Rules and facts in; out, a plan of stages with the index arrays that connect their rows."""
