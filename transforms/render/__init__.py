"""An episode's conversations, and the counts, statistics and notes that describe them."""
