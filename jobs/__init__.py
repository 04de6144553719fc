"""The commands: each wires transforms together and talks to the user."""
