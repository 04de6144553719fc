"""Finding and reading an episode's rows in the data files."""
