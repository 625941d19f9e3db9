from torchmetrics.metric import Metric

from typeddev import Cpu, Dev, Scalar, Tensor

# A metric whose state is a tensor. One that only collects its inputs in a list works on any device, and has no stub.
# A metric on a GPU often accepts CPU inputs, since it reduces them to 0-dim tensors first.
class Accumulating(Metric[Dev]):
    def forward(
        self, preds: Tensor[Dev] | Tensor[Cpu], target: Tensor[Dev] | Tensor[Cpu]
    ) -> Tensor[Dev] | Scalar[Dev]: ...
    def update(self, preds: Tensor[Dev] | Tensor[Cpu], target: Tensor[Dev] | Tensor[Cpu]) -> None: ...
    def compute(self) -> Tensor[Dev] | Scalar[Dev]: ...
