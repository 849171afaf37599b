"""The submission's side: imports the agent's code, and answers the grader's requests.

Nothing here is trusted. The agent's code can replace all of it, and gains only the choice of what
plain data to send.
"""

import builtins
import posix
import sys

from labrun._wire import HEADER, Codec, WireError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# The objects that the grader holds handles to, by their ids.
objects: dict[int, object] = {}


class LateSite:
    """Python starts without site, which is slow. The first import that fails brings it in."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if path is not None or self not in sys.meta_path:
            return None
        sys.meta_path.remove(self)
        import site

        site.main()
        specs = (finder.find_spec(name, None) for finder in sys.meta_path)
        return next((spec for spec in specs if spec), None)


def lineage(kind: type) -> list[str]:
    """The names of an exception class and of its bases, down to the first that is built in."""
    names = []
    for base in kind.__mro__:
        if issubclass(base, BaseException):
            names.append(base.__name__)
            if base.__module__ == "builtins":
                break
    return names


def describe(value: object) -> tuple[object, ...]:
    if isinstance(value, type) and issubclass(value, Exception):
        return ("exception", lineage(value))
    objects[id(value)] = value
    return ("object", id(value), type(value).__name__)


def load(name: str) -> None:
    __import__(name)


def get(module: str, name: str) -> object:
    return getattr(__import__(module, fromlist=[name]), name)


def call_in_place(function: "Any", args: "Any", keywords: "Any") -> object:
    return function(*args, **keywords), args


def advance(iterator: "Any") -> list[object]:
    for item in iterator:
        return [item]
    return []


OPERATIONS: "dict[str, Callable[..., Any]]" = {
    "load": load,
    "get": get,
    "call": lambda function, args, keywords: function(*args, **keywords),
    "call_in_place": call_in_place,
    "getattr": getattr,
    "setattr": setattr,
    "getitem": lambda target, key: target[key],
    "setitem": lambda target, key, value: target.__setitem__(key, value),
    "isinstance": isinstance,
    "bool": bool,
    "len": len,
    "str": str,
    # Wrapped, so that the iterator is sent as a handle even if it is also a list or a dict.
    "iter": lambda target: map(lambda item: item, target),
    "next": advance,
}


def raised(error: BaseException) -> tuple[object, ...]:
    place = ""
    frame = error.__traceback__
    while frame:
        path = frame.tb_frame.f_code.co_filename
        if path != __file__ and not path.startswith("<"):
            place = f"{path}:{frame.tb_lineno}"
        frame = frame.tb_next
    return ("raised", lineage(type(error)), error.args, str(error), place)


def answer(codec: Codec, request: bytes) -> bytes:
    operation, *operands = codec.decode(request)
    reply: tuple[object, ...]
    try:
        reply = ("returned", OPERATIONS[operation](*operands))
    except BaseException as error:
        reply = raised(error)
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()
    try:
        return codec.encode(reply)
    except WireError as error:
        return codec.encode(("unsendable", str(error)))


def main() -> None:
    # The conversation leaves the standard descriptors, which print() and input() use.
    requests = open(posix.dup(0), "rb")
    replies = open(posix.dup(1), "wb")
    posix.dup2(posix.open("/dev/null", posix.O_RDONLY), 0)
    posix.dup2(2, 1)
    sys.path[:1] = [f"{posix.getcwd()}/{sys.argv.pop()}".removesuffix("/.")]
    del sys.argv[1:]
    sys.meta_path.append(LateSite())
    vars(builtins).update(exit=sys.exit, quit=sys.exit)

    codec = Codec(describe, lambda parts: objects[parts[0]], is_grader=False)
    reply = codec.encode(("returned", None))
    while True:
        replies.write(reply)
        replies.flush()
        header = requests.read(HEADER)
        if not header:
            posix._exit(0)
        reply = answer(codec, requests.read(int.from_bytes(header)))
