"""The generation loop, its events and its trace."""
