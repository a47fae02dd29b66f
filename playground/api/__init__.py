"""The HTTP API, and the access control, errors and responses that the page shares with it."""
