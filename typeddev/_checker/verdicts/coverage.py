"""Which of a file's operations were checked, and what kept the others from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from typeddev._checker.domain import lattice
from typeddev._checker.domain.devices import UNREACHED, AbstractDevice, InferredDevice
from typeddev._checker.engine.obligations import Obligation, Rule
from typeddev._checker.report import FileReport, Span, Unchecked, UnknownSource
from typeddev._checker.source.syntax import Located
from typeddev._checker.verdicts import gaps

_COUNTED = (Rule.MEET, Rule.ON_CPU, Rule.FITS)


def add(report: FileReport, obligations: Iterable[Obligation]) -> None:
    """Count the obligations in a report's coverage.

    An operation is checked if each operand's device is fixed, declared, or known to be one that may be a GPU.
    """
    blocking: dict[Located, AbstractDevice | None] = {}
    spans: dict[Located, Span] = {}
    for obligation in obligations:
        if obligation.rule in _COUNTED and not (obligation.calls or obligation.is_presumption):
            found = _blocking(obligation)
            if found is None or obligation.node not in blocking:
                blocking[obligation.node] = found
                spans.update({obligation.node: obligation.file.span(obligation.node)} if found else {})
    unchecked = {node: device for node, device in blocking.items() if device}
    report.operations, report.checked = len(blocking), len(blocking) - len(unchecked)
    report.unchecked = sorted(Unchecked(spans[node], gaps.reason(device)) for node, device in unchecked.items())
    inferred = (device for device in unchecked.values() if isinstance(device, InferredDevice) and device.holds_tensor)
    sites = Counter(device.annotation_site for device in inferred if device.annotation_site)
    sites = Counter({site: count for site, count in sites.items() if site[0].path == report.path})
    report.unknown_sources = [UnknownSource(span, subject, count) for (span, subject), count in sites.most_common()]


def _blocking(obligation: Obligation) -> AbstractDevice | None:
    for _, tensor in obligation.operands:
        device = tensor.device
        if not (lattice.is_placed(device) or lattice.evidence(device) or device is UNREACHED):
            return lattice.alternatives(device)[0].device
    return None
