"""Lets `lerobot-train` read a build or a mixture."""
