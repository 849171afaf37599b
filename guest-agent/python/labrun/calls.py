"""Calls to a submission's Python code, which runs in a process and as a user of its own."""

import builtins
import sys
import time

from labrun._wire import HEADER, Codec, WireError, check_size
from labrun.process import GraderError, Process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import ModuleType
    from typing import Any
else:
    ModuleType = type(sys)

START_SECONDS = 120
BOOT = "import sys; sys.path.insert(0, sys.argv[1]); import labrun._child as c; c.main()"
LIBRARY = __file__.rsplit("/", 2)[0]
MAX_LINEAGE = 32


class SubmissionError(Exception):
    """The submission did not load, exited, ran out of time, or sent what is not an answer."""


class Remote:
    """An object that stays in the submission's process.

    Calls, public attributes, items, iteration, len(), str() and truth are asked of the real
    object. Comparisons and arithmetic never are: a Remote equals only itself.
    """

    _owner: "Submission"
    _process: Process
    _handle: int
    _kind: str
    _origin: tuple[str, str] | None  # the module and name under which a new process has it too

    def __init__(self, owner: "Submission", handle: int, kind: str) -> None:
        vars(self).update(
            _owner=owner, _process=owner.process, _handle=handle, _kind=kind, _origin=None
        )

    def __repr__(self) -> str:
        return self._origin[1] if self._origin else f"<the submission's {self._kind[:80]} object>"

    def __call__(self, /, *args: object, **keywords: object) -> "Any":
        self._owner.last_call = (self, args)
        result = self._owner.ask("call", self, args, keywords)
        self._owner.last_call = (self, args, result)
        return result

    def __getattr__(self, name: str) -> "Any":
        # Test frameworks probe objects for private names, which must not be the submission's say.
        if name.startswith("_"):
            raise AttributeError(name)
        return self._owner.ask("getattr", self, name)

    def __setattr__(self, name: str, value: object) -> None:
        self._owner.ask("setattr", self, name, value)

    def __getitem__(self, key: object) -> "Any":
        return self._owner.ask("getitem", self, key)

    def __setitem__(self, key: object, value: object) -> None:
        self._owner.ask("setitem", self, key, value)

    def __instancecheck__(self, value: object) -> bool:
        return self._owner.ask("isinstance", value, self) is True

    def __bool__(self) -> bool:
        return self._owner.ask("bool", self) is True

    def __len__(self) -> "Any":
        return self._owner.ask("len", self)

    def __str__(self) -> "Any":
        return self._owner.ask("str", self)

    def __next__(self) -> "Any":
        for item in self._owner.ask("next", self):
            return item
        raise StopIteration

    def __iter__(self) -> "Iterator[Any]":
        iterator = self._owner.ask("iter", self)
        while items := self._owner.ask("next", iterator):
            yield items[0]


class StandIn(ModuleType):
    """A module whose names are the submission's."""

    def __init__(self, owner: "Submission", name: str) -> None:
        super().__init__(name)
        self._owner = owner
        self.__path__ = []

    def __getattr__(self, name: str) -> "Any":
        if name == "__all__":
            raise GraderError("import * would let the submission replace the tests' own names")
        if name.startswith("__"):
            raise AttributeError(name)
        try:
            return self._owner.get(self.__name__, name)
        except AttributeError:
            # Or "from module import name" would go on to take it for a submodule.
            self._owner.missing.add(f"{self.__name__}.{name}")
            raise


class Submission:
    """A process that holds the submission's code. If it dies, the next call starts another.

    folder is where its modules are, relative to the workspace. seconds limits each call, and
    load_seconds each import.
    """

    def __init__(self, folder: str = ".", seconds: float = 10, load_seconds: float = 60) -> None:
        self.folder = folder
        self.seconds = seconds
        self.load_seconds = load_seconds
        self.used = False
        self.last_call: tuple[object, ...] = ()  # the function, its arguments, perhaps its result
        self.unloadable: dict[str, str] = {}
        self.mirrors: dict[tuple[str, ...], type[Exception]] = {}
        self.packages: set[str] = set()
        self.missing: set[str] = set()
        self.start()

    def __enter__(self) -> "Submission":
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        self.process.stop()

    @property
    def output(self) -> str:
        """The end of what the submission has printed."""
        return self.process.errors.decode(errors="replace")

    def module(self, name: str) -> "Any":
        """A stand-in for one of the submission's modules."""
        return StandIn(self, name)

    def install(self, name: str) -> None:
        """Make "import name", and of all below it, give stand-ins."""
        self.packages.add(name)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def call_in_place(self, function: Remote, /, *args: "Any", **keywords: object) -> "Any":
        """Call a function, and copy back its changes to list, dict, set and bytearray arguments."""
        result, changed = self.ask("call_in_place", function, args, keywords)
        for old, new in zip(args, changed, strict=True):
            if isinstance(old, (list, bytearray)):
                old[:] = new
            elif isinstance(old, (dict, set)):
                old.clear()
                old.update(dict(new) if isinstance(old, dict) else new)
        return result

    # The import system's finder and loader.

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        if name.partition(".")[0] not in self.packages or name in self.missing:
            return None
        return type(builtins.__spec__)(name, self, is_package=True)  # type: ignore

    def create_module(self, spec: "Any") -> StandIn:
        return StandIn(self, spec.name)

    def exec_module(self, module: StandIn) -> None:
        pass

    # The conversation.

    def start(self) -> None:
        self.process = Process(["python3", "-ISB", "-Xutf8", "-c", BOOT, LIBRARY, self.folder])
        self.codec = Codec(self.describe, self.restore, is_grader=True)
        self.ready = False
        self.loaded: set[str] = set()
        self.remotes: dict[int, Remote] = {}

    def ensure_ready(self) -> None:
        if self.process.status is not None:
            self.start()
        if not self.ready:
            try:
                self.receive(START_SECONDS)
            except SubmissionError as error:
                raise GraderError(f"cannot start Python: {error}\n{self.output}") from None
            self.ready = True

    def get(self, module: str, name: str) -> "Any":
        self.used = True
        if module not in self.unloadable:
            self.ensure_ready()
            if module not in self.loaded:
                try:
                    self.ask("load", module, seconds=self.load_seconds)
                    self.loaded.add(module)
                except Exception as error:
                    self.unloadable[module] = explain(error)
        if module in self.unloadable:
            raise SubmissionError(f"{module} does not load: {self.unloadable[module]}")
        value = self.ask("get", module, name, seconds=self.load_seconds)
        if isinstance(value, Remote):
            vars(value)["_origin"] = (module, name)
        return value

    def ask(self, *request: object, seconds: float | None = None) -> "Any":
        self.ensure_ready()
        try:
            self.process.send(self.codec.encode(request))
        except WireError as error:
            raise GraderError(f"cannot send an argument: {error}") from None
        match self.receive(seconds or self.seconds):
            case ("returned", value):
                return value
            case ("raised", list(names), tuple(args), str(message), str(place)):
                raise self.exception(names, args, message, place)
            case ("unsendable", str(reason)):
                raise SubmissionError(f"its result cannot be sent: {reason}")
        raise self.abandon("its answer is malformed")

    def receive(self, seconds: float) -> object:
        deadline = time.monotonic() + seconds
        try:
            size = int.from_bytes(self.read(HEADER, deadline, seconds))
            check_size(size)
            return self.codec.decode(self.read(size, deadline, seconds))
        except WireError as error:
            raise self.abandon(f"its answer is refused: {error}") from None

    def read(self, size: int, deadline: float, seconds: float) -> bytes:
        process = self.process
        while len(process.output) < size:
            if process.stdout not in process.open and process.wait(deadline):
                raise self.abandon(f"it exited with status {process.status}")
            if not process.pump(deadline):
                raise self.abandon(f"it took more than {seconds:g} s")
        data = bytes(process.output[:size])
        del process.output[:size]
        return data

    def abandon(self, reason: str) -> SubmissionError:
        self.process.stop()
        return SubmissionError(reason)

    def describe(self, value: object) -> tuple[int]:
        if not isinstance(value, Remote) or value._owner is not self:
            raise WireError(f"a {type(value).__name__} is not plain data")
        if value._process is not self.process and value._origin:
            value = self.get(*value._origin)
        if not isinstance(value, Remote) or value._process is not self.process:
            raise SubmissionError("the object was lost when its process ended")
        return (value._handle,)

    def restore(self, parts: list[object]) -> object:
        match parts:
            case ["object", int(handle), str(kind)]:
                return self.remotes.setdefault(handle, Remote(self, handle, kind))
            case ["exception", list(names)]:
                return self.mirror(names)
        raise WireError("it is malformed (not a handle)")

    def mirror(self, names: list[object]) -> type[Exception]:
        """The grader's class for one of the submission's exceptions: its names, and no code."""
        key = tuple(name for name in names[-MAX_LINEAGE:] if isinstance(name, str))
        if len(key) > 1:
            if key not in self.mirrors:
                name = key[0] if key[0].isidentifier() else "Error"
                members = {"__str__": lambda error: vars(error).get("_message", "")}
                self.mirrors[key] = type(name, (self.mirror(list(key[1:])),), members)
            return self.mirrors[key]
        kind = vars(builtins).get(key[0]) if key else None
        if not isinstance(kind, type) or not issubclass(kind, Exception):
            return SubmissionError
        # These would end a loop such as all(map(function, cases)) early, and in silence.
        if kind.__name__ in ("StopIteration", "StopAsyncIteration"):
            return SubmissionError
        return kind

    def exception(
        self, names: list[object], args: tuple[object, ...], message: str, place: str
    ) -> Exception:
        kind = self.mirror(names)
        try:
            error = kind(*args) if kind is not SubmissionError else None
        except Exception:
            error = None
        if error is None:
            error = SubmissionError(f"it raised {names[0] if names else '?'}({message})")
        vars(error).update(_message=message, _place=place)
        return error


def explain(error: BaseException) -> str:
    """An exception on one line, with the place in the submission that raised it."""
    if type(error) is SubmissionError:
        message = str(error)[:1000]
    else:
        told = str(vars(error).get("_message", error))
        message = f"{type(error).__name__[:80]}: {told[:1000]}".removesuffix(": ")
    place = vars(error).get("_place")
    return f"{message} (at {place[:200]})" if place else message
