"""Choose the roles that explain a set of trials: no false alarm first, then the fewest misses, then the strictest."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from tools.rules.trial import CPU, SECOND_GPU, Trial, devices_in, disagreement
from typeddev._rules.judge import judge
from typeddev._rules.model import Kind, Overload, Param, Result, ResultPlace, Role, Takes

CHOICES = (
    (Role.SAME, False),
    (Role.CPU_SCALAR, False),
    (Role.ANY_SCALAR, True),
    (Role.ANY_SCALAR, False),
    (Role.INDEX, False),
    (Role.FREE, False),
    (Role.CPU, False),
)
Cost = tuple[int, int, int]


def under(overload: Overload, trial: Trial) -> Trial:
    """The same trial, bound to another version of its rule."""
    params = {param.name: param for param in overload.params}
    slots = tuple(slot._replace(param=params[slot.param.name]) for slot in trial.call.slots)
    return trial._replace(call=trial.call._replace(overload=overload, slots=slots))


def cost(overload: Overload, trials: Sequence[Trial]) -> Cost:
    faults = Counter(disagreement(under(overload, trial)) for trial in trials)
    return faults["false alarm"], faults["miss"], faults["wrong result"]


def fit_roles(overload: Overload, trials: Sequence[Trial]) -> Overload:
    seen = {slot.param.name for trial in trials for slot in trial.call.slots}
    tensors = [param.name for param in overload.params if param.takes is Takes.TENSOR and param.name in seen]
    accepted = [trial for trial in trials if not trial.error]
    errors = Counter(trial.error for trial in trials if trial.error)
    overload = overload._replace(error=errors.most_common(1)[0][0] if errors else overload.error)
    on_gpu = [
        trial for trial in trials if any(s.operand.device != CPU for s in trial.call.slots if s.param.name in tensors)
    ]
    never_on_gpu = bool(on_gpu) and all(trial.error for trial in on_gpu)
    for name in tensors:
        overload = _with_role(overload, name, Role.CPU if never_on_gpu else Role.SAME, False)
    best = cost(overload, trials)
    while any(best):
        # `min` keeps the first of equals, and the neighbours come strictest first.
        candidate = min(_neighbours(overload, tensors), key=lambda rule: cost(rule, trials), default=overload)
        if cost(candidate, trials) >= best:
            break
        overload, best = candidate, cost(candidate, trials)
    if best[0]:
        for name in tensors:
            overload = _with_role(overload, name, Role.FREE, False)
    results = tuple(_fit_place(overload, position, accepted) for position in range(len(overload.results)))
    return overload._replace(results=results)


def _neighbours(overload: Overload, tensors: list[str]) -> Iterator[Overload]:
    for role, pulls in CHOICES:
        for name in reversed(tensors):
            yield _with_role(overload, name, role, pulls)
    yield overload._replace(one_scalar=not overload.one_scalar)
    yield overload._replace(all_scalars=not overload.all_scalars)
    for param in overload.params:
        if param.role is Role.GENERATOR:  # a few operations take one and never use it
            yield overload._replace(
                params=tuple(p._replace(role=Role.OTHER) if p is param else p for p in overload.params)
            )
    for (role, pulls), leader in itertools.product(
        CHOICES, ["", *tensors[1:]]
    ):  # some pay only together, as in `where`
        together = overload._replace(leader=leader)
        for name in tensors:
            together = together if name == "out" else _with_role(together, name, role, pulls)
        yield together


def _with_role(overload: Overload, name: str, role: Role, pulls: bool) -> Overload:
    def changed(param: Param) -> Param:
        return param._replace(role=role, pulls=pulls) if param.name == name else param

    return overload._replace(params=tuple(map(changed, overload.params)))


def _fit_place(overload: Overload, position: int, accepted: Sequence[Trial]) -> Result:
    result = overload.results[position]
    if result.kind not in (Kind.TENSOR, Kind.TENSORS):
        return result
    tensors = [param for param in overload.params if param.takes is Takes.TENSOR and param.name != "out"]
    places = [(ResultPlace.ARGUMENT, param.name) for param in tensors] + [
        (ResultPlace.CPU, ""),
        (ResultPlace.DEFAULT, ""),
    ]
    # The common device means something only if an argument is bound to it.
    bound = [p for p in overload.params if p.takes is Takes.TENSOR and p.role not in (Role.FREE, Role.CPU)]
    if any(param.name != "out" or not param.optional for param in bound):
        places.insert(0, (ResultPlace.COMMON, ""))
    if result.place is ResultPlace.DEFAULT:
        places.insert(0, (ResultPlace.DEFAULT, ""))
    places += [(ResultPlace.ARGUMENT, param.name) for param in overload.params if param.name == "out"]
    # A place that is wrong only for a scalar on a second GPU is worth more than no place.
    on_one_gpu = [trial for trial in accepted if all(slot.operand.device != SECOND_GPU for slot in trial.call.slots)]
    for trials, (place, follows) in itertools.product((accepted, on_one_gpu), places):
        candidate = result._replace(place=place, follows=follows)
        rule = overload._replace(results=(candidate,))
        if all(_lands(under(rule, trial), trial.parts[position]) for trial in trials):
            return candidate
    return Result(Kind.UNKNOWN, name=result.name)


def _lands(trial: Trial, part: object) -> bool:
    verdict = judge(trial.call, trial.call.device, trial.default)
    actual = devices_in(part)
    return verdict.clash is None and (actual == verdict.results[0] or set(actual) <= {verdict.results[0]})
