"""The table of routes, which each module adds to."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from .model import Refusal, bad_parameter

NODE = "/nodes/{node}"
VM = NODE + "/qemu/{vmid}"
TABLE = []


@dataclass
class Route:
    method: str
    path: str
    pattern: re.Pattern
    handler: object
    required: set
    optional: re.Pattern
    protected: bool  # it runs in one of the node's pvedaemon workers

    def check(self, values):
        """The checks that need no schema."""
        for name in self.required - set(values):
            raise bad_parameter(name, "property is missing and it is not optional")
        for name in set(values) - self.required - set(self.pattern.groupindex):
            if not self.optional.fullmatch(name):
                raise bad_parameter(name, "property is not defined in schema")


def route(method, path, required="", optional="", protected=True):
    """optional is a list of patterns."""
    pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path))

    def add(handler):
        names = re.compile("|".join(optional.split()))
        TABLE.append(Route(method, path, pattern, handler, set(required.split()), names, protected))
        return handler

    return add


def find(method, path):
    for one in TABLE:
        if one.method == method and (match := one.pattern.fullmatch(path)):
            return one, {name: unquote(value) for name, value in match.groupdict().items()}
    raise Refusal(f"Method '{method} {path}' not implemented", 501)
