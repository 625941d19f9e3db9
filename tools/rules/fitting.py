"""Turn the trials of one overload into its rule, or into two rules if one argument changes what it demands."""

from collections.abc import Iterable, Iterator

from tools.rules.roles import Cost, cost, fit_roles
from tools.rules.trial import GPU, Trial, devices_in
from typeddev._rules.model import Kind, Overload, Param, Role, Takes


def fit(rule: Overload, trials: list[Trial]) -> list[Overload]:
    if not trials:
        return [rule]
    rule = _with_waits(rule, trials)._replace(measured=True)
    everything = _distinct(trials)
    whole = fit_roles(rule, everything)
    options = [(cost(whole, everything), [whole])]
    if any(options[0][0]) or _unplaced(whole) > _unplaced(rule):
        options += _splits(rule, whole, trials)
    return min(options, key=lambda option: (option[0], _unplaced(option[1][0])))[1]


def _unplaced(rule: Overload) -> int:
    """How many results have no place, or only that of an argument that a call may leave out."""
    optional = {param.name for param in rule.params if param.optional and not param.variadic}
    return sum(result.kind is Kind.UNKNOWN or result.follows in optional for result in rule.results)


def _splits(rule: Overload, whole: Overload, trials: list[Trial]) -> Iterator[tuple[Cost, list[Overload]]]:
    """An `out=` form has a kernel of its own, and `weight=` or `n=0` can send a call down a laxer path."""
    for param in rule.params:
        given = _distinct([trial for trial in trials if trial.call.arguments.get(param.name) is not None])
        absent = _distinct([trial for trial in trials if trial.call.arguments.get(param.name) is None])
        if param.optional and any(not trial.error for trial in given) and any(not trial.error for trial in absent):
            plain, full = fit_roles(rule, absent), whole
            if param.name == "out":
                params = tuple(p._replace(optional=False) if p is param else p for p in rule.params)
                full = fit_roles(rule._replace(params=params), given)
            elif not _outlines(filter(_works_across_devices, given), param) <= _outlines(absent, param):
                continue  # the calls without it may look stricter only because none had these 0-dim tensors
            first, second = cost(plain, absent), cost(full, given)
            # A laxer path is worth a rule of its own only if the rule without it is exact.
            if not any(first) and plain != whole:
                yield second, [plain._replace(params=_without(plain.params, param)), full]


def _works_across_devices(trial: Trial) -> bool:
    return not trial.error and len({slot.operand.device for slot in trial.call.slots}) > 1


def _outlines(trials: Iterable[Trial], ignored: Param) -> set[frozenset[str]]:
    """Which arguments are 0-dim in each trial."""
    scalars = ({slot.param.name for slot in trial.call.slots if not slot.operand.rank} for trial in trials)
    return {frozenset(names - {ignored.name}) for names in scalars}


def _without(params: tuple[Param, ...], dropped: Param) -> tuple[Param, ...]:
    position = [param.name for param in params].index(dropped.name)
    return (*params[:position], *(param._replace(keyword_only=True) for param in params[position + 1 :]))


def _distinct(trials: list[Trial]) -> list[Trial]:
    def essence(trial: Trial) -> object:
        slots = tuple((slot.param.name, slot.operand.device, slot.operand.rank > 0) for slot in trial.call.slots)
        return slots, trial.call.device, trial.default, trial.error, devices_in(trial.result)

    return list({essence(trial): trial for trial in trials}.values())


def _with_waits(rule: Overload, trials: list[Trial]) -> Overload:
    def is_on_gpu(trial: Trial) -> bool:
        devices = {slot.operand.device for slot in trial.call.slots} | ({trial.call.device} - {None})
        reads_number = any(slot.param.role is Role.NUMBER for slot in trial.call.slots)
        return devices == {GPU} and not trial.error and not reads_number

    runs = list(filter(is_on_gpu, trials))
    waited = sum(trial.waited for trial in runs)
    if 0 < waited < len(runs):
        for param in rule.params:
            values = [(trial.call.arguments.get(param.name), trial.waited) for trial in runs]
            if param.optional and param.takes is Takes.INT and all(w == (v is None or v < 0) for v, w in values):
                return rule._replace(waits=False, waits_without=param.name)
    # A shortcut, such as `equal` on unequal shapes, does not overrule a schema that says the operation waits.
    return rule._replace(waits=waited > 0 and (rule.waits or waited == len(runs)))
