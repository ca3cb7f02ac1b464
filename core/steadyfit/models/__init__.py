"""The networks, and how a spec builds them."""
