"""The whole playground on loopback, started through Gradio as it is for users."""

import socket
from contextlib import contextmanager
from unittest.mock import patch

import httpx

from playground.api.access_control import Access
from playground.cli import main
from playground.ui import launching
from playground.ui.launching import PlaygroundBlocks
from playground.ui.site import Site


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as bound:
        return bound.getsockname()[1]


@contextmanager
def running(models, store=None, *, port=0, history="browser", rules=None, **access):
    blocks = PlaygroundBlocks()
    blocks.start(Site(models, store, Access(**access), history, rules=rules or {}), "127.0.0.1", port or free_port())
    try:
        yield blocks
    finally:
        blocks.close()


@contextmanager
def launched(*arguments, **options):
    """Yields the address."""
    with running(*arguments, **options) as blocks:
        yield blocks.local_url


@contextmanager
def commanded(*flags):
    """What the command serves with these flags. It loads no model before one is asked for."""
    started = []
    with (
        patch.object(PlaygroundBlocks, "block_thread", lambda self: started.append(self)),
        patch.object(launching, "_HEAD_START", 3600),
    ):
        assert main(["--port", "0", *map(str, flags)]) == 0
    try:
        yield started[0]
    finally:
        started[0].close()


def client_for(url, **options):
    return httpx.Client(base_url=url, timeout=30, trust_env=False, **options)
