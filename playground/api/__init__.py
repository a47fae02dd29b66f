"""The HTTP API, and what it shares with the page: the models, their queues and the guard."""
