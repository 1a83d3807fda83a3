"""The `tchnet` command. Each module here is one of its commands, or a part that they share."""

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..io.addresses import without_secrets
from . import count, evaluate, export, label, listing
from .shared import report


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(re.sub(r"[A-Za-z][\w+.-]+://\S+", lambda url: without_secrets(url[0]), message))


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0; or 1 if anything failed, and 128 plus the signal if one stopped it."""
    parser = _Parser("tchnet", description="Count people in pictures and video.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in {
        "count": count,
        "label": label,
        "evaluate": evaluate,
        "export": export,
        "list": listing,
    }.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console's code page may lack a name's letters
    args = parser.parse_args(argv)
    try:
        return args.run(args)
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        report(error)
    except KeyboardInterrupt as stop:
        return 128 + (stop.args[0] if stop.args else 2)
    return 1
