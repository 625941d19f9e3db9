import pytest

import typeddev as td
from conformance import probes


@pytest.mark.filterwarnings("ignore")
def test_each_probe_ends_as_on_the_cuda_build():
    everything = probes.read_probes()
    with td.simulate(gpus=2):
        outcomes = {probe.id: probes.outcome(probe) for probe in everything}
    assert outcomes == {probe.id: probe.verdict for probe in everything}
