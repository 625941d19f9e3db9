"""Run a program on the oracle, with many choices of arguments that keep to its signature."""

import inspect
import random
import re
from collections.abc import Callable
from typing import Any

import torch

from conformance.proofs import parts, programs

DEVICES = ("cpu", "cuda:0", "cuda:1")
WORLDS = 12
_DEVICE_ERROR = re.compile(r"device|cuda|\bcpu\b", re.IGNORECASE)
# These are about the value of an argument, and would be raised with every tensor on one device too.
_BAD_ARGUMENT = re.compile(r"device\(\) received an invalid|Invalid device|incompatible tensor type|supported on CPU")
_IMPORTED: dict[str, Any] = {}
exec(programs.IMPORTS, _IMPORTED)


class _Library:
    """Code that the checker cannot see."""

    def __init__(self, draw: random.Random) -> None:
        self.draw = draw
        self.turns = draw.randrange(5)

    def get(self) -> torch.Tensor:
        return _on(self.draw.choice(DEVICES))

    def flag(self) -> bool:
        return self.draw.random() < 0.5

    def more(self) -> bool:
        self.turns -= 1
        return self.turns >= 0

    def apply(self, function: Callable[[], object]) -> None:
        function()


def _on(device: str) -> torch.Tensor:
    return torch.zeros(2, 2, device=device)


# For each parameter, a value from the device that `Dev` stands for.
_ARGUMENTS: dict[str, Callable[[str, random.Random], object]] = {
    **dict.fromkeys(("x", "y"), lambda dev, draw: _on(dev)),
    **dict.fromkeys(("other", "plain"), lambda dev, draw: _on(draw.choice(DEVICES))),
    **dict.fromkeys(("p", "q"), lambda dev, draw: draw.random() < 0.5),
    "host": lambda dev, draw: _on("cpu"),
    "small": lambda dev, draw: torch.ones(()),
    "gpu": lambda dev, draw: _on(draw.choice(DEVICES[1:])),
    "first": lambda dev, draw: _on("cuda:0"),
    "second": lambda dev, draw: _on("cuda:1"),
    "maybe": lambda dev, draw: draw.choice((None, _on(dev))),
    "device": lambda dev, draw: torch.device(dev),
    "option": lambda dev, draw: draw.choice((None, torch.device(dev))),
    "items": lambda dev, draw: [_on(dev) for _ in range(draw.randint(1, 3))],
    "gpus": lambda dev, draw: [_on(draw.choice(DEVICES[1:])) for _ in range(2)],
    "named": lambda dev, draw: {name: _on(dev) for name in "uw"[: draw.randint(1, 2)]},
    "pair": lambda dev, draw: parts.Pair(_on(dev), _on(dev)),
    "net": lambda dev, draw: parts.Net().to(dev),
    "source": lambda dev, draw: torch.Generator(draw.choice((dev, *DEVICES))),
    "lib": lambda dev, draw: _Library(draw),
    "n": lambda dev, draw: draw.randrange(4),
    "key": lambda dev, draw: draw.choice("uuw"),
}


def attempt(source: str) -> tuple[str | None, bool]:
    """The first device error or misplaced result, and whether any call ran to its end."""
    names = dict(_IMPORTED)
    exec(source, names)
    model, draw, has_returned = names.get("Model"), random.Random(source), False
    parameters = list(inspect.signature(model.forward if model else names["main"]).parameters)
    for world in range(WORLDS):
        dev = DEVICES[-1 - world % 3] if world < 3 else draw.choice(DEVICES)
        torch.cuda.set_device(draw.randrange(2))
        try:
            function = model().to(dev) if model else names["main"]
            for _ in range(2 if model else 1):
                with torch.no_grad():
                    result = function(*(_ARGUMENTS[name](dev, draw) for name in parameters if name != "self"))
                if str(result.device) != dev:
                    return f"The result is on {result.device}, and Dev is {dev}", has_returned
            has_returned = True
        except (AssertionError, ValueError, LookupError, AttributeError):
            pass  # an assertion stopped it, or it is wrong in another way
        except (RuntimeError, TypeError) as error:
            is_assertion = type(error).__module__.startswith("typeddev")
            if _DEVICE_ERROR.search(str(error)) and not (is_assertion or _BAD_ARGUMENT.search(str(error))):
                return f"With Dev as {dev}: {str(error).splitlines()[0]}", has_returned
    return None, has_returned
