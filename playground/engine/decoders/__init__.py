"""The ways in which tokens get written: drawn, selected or fed, and taken back when a ban matches."""
