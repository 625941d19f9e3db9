"""random_programs.py SEED COUNT: run random programs on PyTorch's CUDA build, and print what each statement did.

The differential test also imports this, to run the same programs on the simulator.
"""

import ctypes
import json
import random
import re
import sys
import warnings

import torch

DEVICES = ("cpu", "cuda:0", "cuda:1")
VARIABLES = 3  # of each kind
STATEMENTS = 25

# The kinds: Matrix, Vector, One element, Scalar, Index, Number (a 0-dim index), Boolean mask.
KINDS = {
    "M": "[[.9, .2, .1], [.2, .8, .3], [.1, .3, .7]]",
    "V": "[.2, .5, .7]",
    "O": "[.5]",
    "S": ".5",
    "I": "[0, 2, 1]",
    "N": "1",
    "B": "[True, False, True]",
}

# Each capital after "$" becomes a random variable of that kind, and "$D" a random device. The oracle's kernels compute
# nothing, so indices and masks are only ever moved.
TEMPLATES = """
$M = $M + $M; $M = $M * $V; $M = $S - $M; $V = $V / $O; $S = $S + $S; $M = $M ** $S; $V = 2 / $V; $V = 1 - $V
$M.add_($S); $S.mul_($S); $V.sub_($V, alpha=2); $M = torch.add($M, $M, alpha=$S); torch.mul($V, $V, out=$V)
$M = $M @ $M; $V = torch.mv($M, $V); $S = torch.dot($V, $V); $M = torch.addmm($V, $M, $M); $M = F.linear($M, $M, $V)
$M = torch.outer($V, $V); $M = torch.einsum("ij,jk->ik", $M, $M); $M = torch.maximum($M, $S); $M = $M.clamp(min=$S)
$M = torch.lerp($M, $M, $S); $M = torch.addcmul($M, $M, $S); $M = torch.logaddexp($M, $S); $M > $S; $V == $V
$M = torch.where($B, $M, $S); $M = torch.where($B, $M, 0.); $V = torch.where($B, $S, $S); $M = $M.masked_fill($B, 1.)
$M = $M.masked_fill($B, $S); $V.fill_($S); $M = $M.index_fill(0, $I, $S); $M = torch.stack([$V, $V, $V])
torch.cat([$V, $O]); torch.stack([$S, $S]); $V = $M.sum(0); $S = $V.mean(); $M = $M.softmax(1); $M = $M.t().clone()
$M = F.layer_norm($M, (3,), $V, $V); $S = F.mse_loss($V, $V); $S = F.l1_loss($S, $S); $S = F.cross_entropy($M, $I)
$M = F.embedding($I, $M); $M = $M.index_select(0, $I); $V = $V.gather(0, $I); $V = $V.scatter(0, $I, $V)
$M = $M[$I]; $M = $M[:, $I]; $V = $M[$I, $I]; $V = $M[$N].clone(); $M[:$N]; $M[[0, 2]]; $V = $M[$N, $I]; $M[$B]
$M[0] = $V; $M[0] = $S; $M[0] = 1.; $M[0, 0] = 1.; $M[0, 0] = $S; $M[$N] = $V; $M[$I] = $V; $M[$I] = $S; $V[$I] = $O
$M[$I] = 1.; $M[$B] = 0.; $V[$B] = $S; $M[[0, 1]] = $V; $M[$I] += 1; $V[1:] = $O; $V.index_put_(($I,), $S)
$M = $M.to($D); $V = $V.to($D); $S = $S.to($D); $I = $I.to($D); $N = $N.to($D); $B = $B.to($D); $O = $O.to($D)
$M = $M.cuda(); $V = $V.cpu(); $M = $M.to($V); $V = $V.type_as($M); $V = $V.to($D, non_blocking=True); $M.copy_($V)
$M.copy_($M, non_blocking=True); $V.data = $V.clone(); $V = $V.type(torch.FloatTensor); $V.type(torch.cuda.FloatTensor)
$V = torch.zeros(3, device=$D); $V = torch.ones_like($V); $V = $M.new_ones(3); $V = $M.new_tensor([1., 2., 3.])
$V = torch.tensor([1., 2., 3.], device=$D); $V = torch.as_tensor($V, device=$D); $V = torch.tensor([$S, $S, $S])
$V = torch.full((3,), $S); torch.arange($N); torch.zeros($N, device=$D); $V = torch.randn(3, device=$D)
$V = torch.rand(3, device=$D, generator=torch.Generator($D)); $V.expand_as($M); torch.broadcast_tensors($M, $V)[1]
$S.item(); $V.tolist(); $V.numpy(); bool($S); float($O); [1, 2][$N]; $V.pin_memory(); torch.equal($V, $V); f"{$S:.1f}"
torch.allclose($V, $S); torch.cuda.set_device(1); torch.cuda.set_device(0); torch.cuda.synchronize()
torch._foreach_add([$V, $M], [$V, $S])[1]; $V = torch.slice_scatter($V, $V); F.one_hot($I, 3); $V.sort()[1]
"""
_TEMPLATES = [template for line in TEMPLATES.strip().splitlines() for template in line.split("; ")]


def generate(seed):
    """The statements of one program. Most tensors start on one device, so that legal calls are common too."""
    chance = random.Random(seed)
    home = chance.choice(DEVICES)

    def device():
        return repr(home if chance.random() < 0.6 else chance.choice((*DEVICES, "cuda")))

    def fill(match):
        return device() if match[1] == "D" else f"{match[1]}{chance.randrange(VARIABLES)}"

    setup = [
        f"{kind}{n} = torch.tensor({data}, device={device()})" for kind, data in KINDS.items() for n in range(VARIABLES)
    ]
    return setup + [re.sub(r"\$(.)", fill, chance.choice(_TEMPLATES)) for _ in range(STATEMENTS)]


def run(program, count_waits):
    """For each statement: the error's type, or the result's device and whether the host waited."""
    names = {"torch": torch, "F": torch.nn.functional}
    torch.cuda.set_device(0)
    outcomes = []
    for statement in program:
        target, _, expression = statement.partition(" = ")
        is_plain_assignment = bool(expression) and target.isidentifier()
        is_expression = not expression and "+=" not in statement
        before = count_waits()
        try:
            if is_plain_assignment:
                # A copy, made after the count, keeps variables from sharing memory.
                result = eval(expression, names)
                waited = count_waits() > before
                names[target] = result.to("cpu", copy=True).to(result.device)
            else:
                result = eval(statement, names) if is_expression else exec(statement, names)
                waited = count_waits() > before
            outcomes.append([str(result.device) if isinstance(result, torch.Tensor) else "ok", waited])
        except torch.OutOfMemoryError:
            outcomes.append(None)  # the oracle sized a result from a count that no kernel had computed
        except Exception as error:
            is_garbage = re.search("overflow|negative dimension|out of bounds|Trying to resize", str(error))
            outcomes.append(None if is_garbage else [type(error).__name__, str(error)])
    return outcomes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    syncs = ctypes.c_long.in_dll(ctypes.CDLL("libcudart.so.13"), "oracle_syncs")
    first, count = map(int, sys.argv[1:])
    print(json.dumps([run(generate(seed), lambda: syncs.value) for seed in range(first, first + count)]))
