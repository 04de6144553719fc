"""From rendered episodes to a published build: layout, encoding, assembly and publishing."""
