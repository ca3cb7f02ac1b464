"""A whole experiment, put together from the layers below: its data, its memory, its run and its result."""
