"""Tell a stream's address from a path, and show it without its secrets."""

import re
from os import PathLike

_URL = re.compile(r"(?!local-dir:)[A-Za-z][\w+.-]+:/+(?=[^/])")  # pathlib leaves one slash of the two
_HOST = re.compile(r"([\w.-]+|\[[\w:%]+\])(:\d{1,5})?")
_WORD = re.compile(r"([A-Za-z][a-z]{0,11}[_-]?){0,2}\d{0,4}(\.\w{1,5})?")
_CHANNEL = re.compile(r"(?<=[?&])(?:channel|subtype|camera|stream)=\d{1,3}(?=&|$)")


def is_stream(source: object) -> bool:
    """Whether this is a URL, "-" for standard input, or "camera:N"."""
    if isinstance(source, PathLike):
        return bool(_URL.match(str(source)))
    return isinstance(source, str) and bool(source == "-" or _URL.match(source) or re.fullmatch(r"camera:\d+", source))


def without_secrets(address: str) -> str:
    """A URL's scheme, host and channel numbers, and the plain words of its path. Anything else may be a token."""
    if not (scheme := _URL.match(address)):
        return address
    rest = re.split(r"[?&;]\w+=", address[scheme.end() :])[0].rpartition("@")[2]
    host, *path = re.split(r"[?#]", rest)[0].split("/")
    words = [part if _WORD.fullmatch(part) else "***" for part in path]
    if address.lower().startswith("rtmp") and words:
        words[-1] = "***"  # the stream key
    channels = "&".join(_CHANNEL.findall(address))
    shown = "/".join([host if _HOST.fullmatch(host) else "***", *words])
    return f"{scheme[0].rstrip('/')}//{shown}{'?' * bool(channels)}{channels}"
