"""Many datasets in one build: the mixture file, and what the commands do with one."""
