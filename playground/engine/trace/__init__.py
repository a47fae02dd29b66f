"""Makes the record of a run while it is written."""
