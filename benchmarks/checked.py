"""The cost of `@td.checked` beside jaxtyping with beartype, on three tensors and a result."""

import time
from collections.abc import Callable
from typing import Generic

import torch
from beartype import beartype
from jaxtyping import Float, jaxtyped

import typeddev as td
from typeddev import Dev, On, Tensor

CALLS, ROUNDS = 5_000, 21


def plain(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return q


def annotated(q: Tensor[Dev], k: Tensor[Dev], v: Tensor[Dev]) -> Tensor[Dev]:
    return q


Matrix = Float[torch.Tensor, "b n"]


@jaxtyped(typechecker=beartype)
def peer(q: Matrix, k: Matrix, v: Matrix) -> Matrix:
    return q


@td.checked
def with_a_list(parts: list[Tensor[Dev]]) -> Tensor[Dev]:
    return parts[0]


@td.checked
def with_a_batch(batch: On[dict[str, torch.Tensor], Dev]) -> Tensor[Dev]:
    return batch["q"]


class Block(torch.nn.Module, Generic[Dev]):
    def __init__(self) -> None:
        super().__init__()
        self.proj = torch.nn.Linear(4, 4)

    @td.checked
    def forward(self, q: Tensor[Dev], k: Tensor[Dev], v: Tensor[Dev]) -> Tensor[Dev]:
        return q


def microseconds(function: Callable[..., object], arguments: tuple[object, ...]) -> float:
    start = time.process_time()
    for _ in range(CALLS):
        function(*arguments)
    return (time.process_time() - start) / CALLS * 1e6


def main() -> None:
    three = tuple(torch.ones(2, 4) for _ in range(3))
    cases: dict[str, tuple[Callable[..., object], tuple[object, ...]]] = {
        "torch.Tensor annotations": (plain, three),
        "Tensor[Dev] annotations": (annotated, three),
        "@td.checked": (td.checked(annotated), three),
        "@td.checked, generic module": (Block[td.Cpu]().forward, three),
        "@td.checked, list of three": (with_a_list, (list(three),)),
        "@td.checked, On, dict of three": (with_a_batch, (dict(zip("qkv", three, strict=True)),)),
        "jaxtyping with beartype": (peer, three),
    }
    rounds = [{name: microseconds(*case) for name, case in cases.items()} for _ in range(ROUNDS)]
    best = {name: min(times[name] for times in rounds) for name in cases}
    for name, cost in best.items():
        print(f"{name:32}{cost:8.3f} µs a call   1/{best['jaxtyping with beartype'] / cost:.0f} of the peer")
    print(f"An annotation alone leaves the bytecode unchanged: {plain.__code__.co_code == annotated.__code__.co_code}")


if __name__ == "__main__":
    main()
