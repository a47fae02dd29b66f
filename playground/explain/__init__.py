"""Says in plain words what a run did. The page, saved HTML files and the command line all use these words."""
