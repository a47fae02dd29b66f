"""Share links: a whole preset in a URL's fragment, which browsers never send to a server.

The payload is the preset's JSON, compressed with zlib, in URL-safe base64 without padding.
"""

import base64
import binascii
import json
import re
import zlib
from typing import Any

from playground.errors import PlaygroundError
from playground.preset.limits import MAX_BYTES, MAX_LINK, check_size
from playground.preset.schema import Preset
from playground.preset.syntax import parse

_MARK = r"(?:^|#|%23)preset(?:=|%3[Dd])"
_PAYLOAD = re.compile(_MARK + r"([A-Za-z0-9_\n-]*)")  # mail programs wrap long lines


class LinkTooLongError(PlaygroundError):
    """The preset has to be shared as a file."""


def to_link(preset: Preset | dict[str, Any], base_url: str) -> str:
    """`base_url` with the whole preset as its fragment. Raises `LinkTooLongError` past `MAX_LINK` characters."""
    data = preset.to_dict() if isinstance(preset, Preset) else preset
    content = json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode()
    payload = base64.urlsafe_b64encode(zlib.compress(content, 9)).decode().rstrip("=")
    if len(payload) > MAX_LINK or len(content) > MAX_BYTES:
        raise LinkTooLongError(
            f"This preset is too large for a link, whose limit is {MAX_LINK:,} characters. Share it as a file."
        )
    return f"{base_url.partition('#')[0]}#preset={payload}"


def is_link(text: str) -> bool:
    """Whether the text is meant as a share link, whole or not: its first line has one, and is not a preset's."""
    line = text.lstrip()[:4096].partition("\n")[0]
    return bool(re.search(_MARK, line)) and not re.match(r'[a-z_]+: |# |[{\[]\s*["{\[]|\{[a-z_]+:', line)


def from_link(text: str) -> Preset:
    """From a whole URL on any host, or just its fragment. Nothing is fetched."""
    return Preset.from_dict(link_data(text))


def link_data(text: str) -> Any:
    """What a link holds, unchecked."""
    check_size(len(text))
    found = _PAYLOAD.search("\n".join(map(str.strip, text.strip().splitlines())))
    if not found:
        raise PlaygroundError("This is not a share link: it has no #preset= part. Copy the whole link.")
    damaged = PlaygroundError("This link is cut short or damaged. Copy all of it again, or ask for the preset's file.")
    payload = found[1].replace("\n", "")  # perhaps with a next line's word on its end, which zlib ignores
    unpacker = zlib.decompressobj()
    try:
        content = unpacker.decompress(
            base64.urlsafe_b64decode(payload + "A" * (len(payload) % 4 == 1) + "=="), MAX_BYTES + 1
        )
        check_size(len(content))
        unpacked = content.decode()
    except (binascii.Error, zlib.error, UnicodeDecodeError):
        raise damaged from None
    if not unpacker.eof:
        raise damaged
    return parse(unpacked)
