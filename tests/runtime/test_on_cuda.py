from pathlib import Path

import pytest
import torch

import typeddev as td


@pytest.mark.filterwarnings("ignore")
def test_two_gpus_and_programs_saved_from_one(oracle, tmp_path):
    done = oracle(Path(__file__).parent / "programs/two_gpus.py", tmp_path)
    assert done.returncode == 0, done.stderr
    # This process may have no CUDA at all.
    for name in ("Detector", "BakedDetector"):
        image = torch.ones(1, 3, 4, 6)
        if hasattr(torch.jit, "load"):
            assert td.load(tmp_path / f"{name}.pt", device="cpu", weights_only=False)(image).shape == (1, 24, 4)
        if torch.__version__ >= "2.13":  # an older torch cannot read what the oracle's exports
            program = td.load(tmp_path / f"{name}.pt2", device="cpu", weights_only=False)
            assert program.module()(image).shape == (1, 24, 4)


def test_checks_hold_under_the_simulator():
    @td.checked
    def pair(a: td.Tensor[td.Dev], device: td.DeviceLike[td.Dev]) -> td.Tensor[td.Cuda]:
        return a

    with td.simulate(gpus=2):
        second = td.init(torch.nn.Linear, device=1)(2, 2)(td.ones(2, device="cuda:1"))
        assert isinstance(second, td.Tensor[td.Cuda])
        assert td.move_like(torch.ones(1), second).device == td.cuda(1)
        with torch.cuda.device(1):
            pair(second, "cuda")
        with pytest.raises(td.DeviceError, match='"cuda:0", but Dev is "cuda:1"'):
            pair(second, "cuda")
