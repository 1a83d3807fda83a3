"""Frames from a URL, a camera or standard input, read in a thread."""

import itertools
import logging
import queue
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .addresses import without_secrets
from .extras import require
from .video import Frame, decode

_log = logging.getLogger("tchnet")
_log.addHandler(logging.NullHandler())
_OPEN_SECONDS, _READ_SECONDS, _LONGEST_WAIT = 8, 5, 10
_CAMERAS = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}"), "win32": ("vfwcap", "{}")}


def read_stream(address: str, every: int) -> Iterator[Frame]:
    """Every Nth frame. Of a live source only the newest is kept, and it is opened again whenever it breaks."""
    newest: queue.Queue[Frame | Exception | None] = queue.Queue(1)
    stop = threading.Event()

    def offer(item: Frame | Exception | None) -> None:
        if isinstance(item, Frame) and item.live:
            with suppress(queue.Empty):
                newest.get_nowait()
        while not stop.is_set():
            with suppress(queue.Full):
                return newest.put(item, timeout=0.1)

    def read() -> None:
        try:
            for frame in itertools.islice(_frames(address, stop), 0, None, every):
                offer(frame)
            offer(None)
        except Exception as error:
            offer(error)

    (reader := threading.Thread(target=read, daemon=True)).start()
    try:
        while (item := newest.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        stop.set()
        reader.join(1)


def _frames(address: str, stop: threading.Event) -> Iterator[Frame]:
    av, name = require("av", "video"), without_secrets(address)
    number, wait, live = 0, 0.0, False
    while not stop.wait(wait):
        try:
            with _open(av, address) as container:
                live = live or _is_live(container, address)
                for frame in decode(container, name):
                    if stop.is_set():
                        return
                    if wait:
                        _log.warning("%s: connected again.", name)
                    yield frame._replace(number=number, time=time.time(), live=True) if live else frame
                    number, wait = number + 1, 0
            if not live:
                return
            cause = "the stream ended"
        except av.FFmpegError as error:  # its text holds the address, so it must not be chained
            cause = "no answer in time" if isinstance(error, av.ExitError) else error.strerror
        except ValueError as error:
            cause = str(error).replace(address, name).removeprefix(f"{name}: ").rstrip(".")
        if not (live and number):
            raise ConnectionError(f"{name}: cannot be read ({cause}).")
        wait = min(_LONGEST_WAIT, 2 * wait or 0.5)
        _log.warning("%s: lost (%s). Reconnecting in %g s.", name, cause, wait)


def _open(av: Any, address: str) -> Any:
    if address == "-":
        return av.open("fd:")
    if address.startswith("camera:"):
        form, device = _CAMERAS.get(sys.platform, _CAMERAS["linux"])
        return av.open(device.format(address.removeprefix("camera:")), format=form)
    options = {"analyzeduration": "2000000"}
    if address.lower().startswith("rtsp"):
        options["rtsp_flags"] = "prefer_tcp"  # UDP loses packets, which smears frames
    return av.open(address, container_options=options, timeout=(_OPEN_SECONDS, _READ_SECONDS))


def _is_live(container: Any, address: str) -> bool:
    """A recording states its length, in seconds or in bytes. Standard input can wait, so it loses no frame."""
    form = container.format.name
    is_file = (
        form == "image2" or form.endswith("_pipe") or ((container.size or 0) > 0 and form not in ("hls", "dash", "sdp"))
    )
    return address != "-" and not container.duration and not is_file
