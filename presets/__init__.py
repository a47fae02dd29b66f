"""The gallery's presets. This package holds only data."""
