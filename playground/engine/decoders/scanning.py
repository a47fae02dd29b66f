"""Starts the scan for a segment's bans."""

from __future__ import annotations

from playground.chat.framing import Framing
from playground.chat.splitter import Splitter
from playground.engine.compiling.program import Program
from playground.engine.compiling.segment import Segment
from playground.steering.ban import Scan
from playground.steering.context import Context


def start_scan(program: Program, segment: Segment, context: Context) -> Scan:
    """Of a context that the segment begins with. In a script, each entry gives an answer of its own."""
    splitter = program.shape.splitter if segment.entry is None else Splitter(Framing(), len(context.text))
    return segment.bans.start(context, splitter)
