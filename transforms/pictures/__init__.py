"""Colour, depth, JPEG and PNG."""
