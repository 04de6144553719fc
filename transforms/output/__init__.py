"""The output folder: who owns it, what is staged in it, and the formats of its files."""
