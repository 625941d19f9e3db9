"""Samples for what torch's test data leaves out and a signature does not suggest."""

from collections.abc import Iterator

import torch
from torch import nn

from tools.rules.sample import Sample


def written(name: str, n: int = 3) -> list[Sample]:
    """Samples of one operation or layer, in which `n` is the size of the batch."""
    torch.manual_seed(0)
    member = name.rpartition(".")[2]
    return [sample for names, sample in (_layers if member == name else _operations)(n) if member in names.split()]


def _call(*args: object, **kwargs: object) -> Sample:
    return Sample(args, kwargs)


def _operations(n: int) -> Iterator[tuple[str, Sample]]:
    image, vector, matrix = torch.rand(n, 2, 4, 4), torch.rand(n), torch.rand(n, n)
    counts, channels, kernel = torch.ones(n, dtype=torch.long), torch.rand(2), torch.rand(2, 2, 1, 1)
    yield "affine_grid affine_grid_generator", _call(torch.rand(n, 2, 3), [n, 2, 4, 4], False)
    yield "fold", _call(torch.rand(n, 4, 9), (4, 4), 2)
    yield "upsample upsample_bilinear upsample_nearest", _call(image, scale_factor=2)
    yield "conv_tbc", _call(torch.rand(4, n, 2), torch.rand(1, 2, 2), channels)
    yield "convolution", _call(image, kernel, channels, [1, 1], [0, 0], [1, 1], False, [0, 0], 1)
    yield "fuse_conv_bn_weights", _call(kernel, channels, channels, channels, 1e-5, channels, channels)
    yield "fuse_linear_bn_weights", _call(matrix, vector, vector, vector, 1e-5, vector, vector)
    yield "vector_to_parameters", _call(torch.rand(2 * n), [vector, vector])
    yield "clip_grad_value_", _call([vector, matrix], 1.0)
    yield "repeat_interleave", _call(vector, counts, output_size=n)
    yield "repeat_interleave", _call(counts, output_size=n)
    yield "scatter scatter_", _call(matrix, 0, counts[None], 1.0, reduce="add")
    yield "scatter scatter_", _call(matrix, 0, counts[None], matrix, reduce="add")
    yield "grouped_mm", _call(torch.rand(n, 4, 4), torch.rand(n, 4, 4))
    yield "istft", _call(torch.rand(n, 3, 5, dtype=torch.complex64), 4, window=torch.ones(4))
    for dims, pooled in ((2, image), (3, torch.rand(n, 2, 4, 4, 4))):
        names = f"fractional_max_pool{dims}d fractional_max_pool{dims}d_with_indices"
        yield names, _call(pooled, 2, output_size=2, _random_samples=torch.rand(n, 2, dims))
    yield "unsafe_split_with_sizes", _call(matrix, [1, n - 1])
    yield "view_as_complex view_as_complex_copy", _call(torch.rand(n, 2))
    yield "view_as_complex view_as_complex_copy", _call(torch.rand(2))
    yield "resize", _call(matrix, n * n)
    yield "addmv addmv_", _call(vector, matrix, vector)
    yield "addr_", _call(matrix, vector, vector)
    yield "addr_", _call(matrix, 1, vector, vector)
    yield "addr_", _call(matrix, 1, 1, vector, vector)
    yield "embedding_bag", _call(matrix, counts, torch.tensor([0, 1]), False, 0, False, vector)
    yield "fake_quantize_per_tensor_affine", _call(matrix, torch.ones(1), torch.zeros(1, dtype=torch.int32), 0, 255)
    yield "gradient", _call(vector, spacing=[torch.arange(float(n))])
    yield "addbmm addbmm_", _call(matrix, matrix[None], matrix[None])


def _layers(n: int) -> Iterator[tuple[str, Sample]]:
    tokens, sequence = torch.zeros(n, dtype=torch.long), torch.rand(n, 2, 2)
    mask, padding = torch.zeros(n, n), torch.zeros(2, n)
    masks = {"tgt_mask": mask, "memory_mask": mask, "tgt_key_padding_mask": padding, "memory_key_padding_mask": padding}
    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(2, 2, 2), 1)
    yield "TransformerDecoder", _call(decoder, sequence, sequence, **masks)
    yield "Transformer", _call(nn.Transformer(2, 2, 1, 1, 2), sequence, sequence, **masks)
    yield "EmbeddingBag", _call(nn.EmbeddingBag(2, 2, mode="sum"), tokens, torch.tensor([0, 1]), torch.rand(n))
    yield "AdaptiveLogSoftmaxWithLoss", _call(nn.AdaptiveLogSoftmaxWithLoss(4, 3, [1]), torch.rand(n, 4), tokens)
    yield "CosineSimilarity", _call(nn.CosineSimilarity(dim=0), torch.rand(n), torch.rand(n))
    yield "NLLLoss2d", _call(nn.NLLLoss2d(torch.rand(2)), torch.rand(n, 2), tokens)
    yield "Fold", _call(nn.Fold((4, 4), 2), torch.rand(n, 4, 9))
    yield "PixelShuffle", _call(nn.PixelShuffle(2), torch.rand(n, 4, 2, 2))
    yield "FractionalMaxPool3d", _call(nn.FractionalMaxPool3d(2, output_size=2), torch.rand(n, 1, 5, 5, 5))
    yield "Unflatten", _call(nn.Unflatten(1, (2, 1, 1)), sequence)
