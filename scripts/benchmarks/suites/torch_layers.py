"""`CBOW` and `SkipGram` with Adam, as one would write them in PyTorch."""

import math
import time

import numpy as np
import torch
from torch.nn import Embedding, EmbeddingBag, functional

from w2v_xp import CBOW, NegativeSamplingLoss
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.training.backends.windows import WindowSampler

CHUNK_SIZE = 2**16


class TorchModel(torch.nn.Module):
    """`loss` supplies the negative samples, from the same distribution as in w2v_xp."""

    def __init__(self, loss: NegativeSamplingLoss, sg: int) -> None:
        super().__init__()
        words, size = loss.params[0].shape
        self.inputs = (Embedding if sg else EmbeddingBag)(
            words + 1, size, padding_idx=0, sparse=True
        )
        self.outputs = Embedding(words, size, sparse=True)
        torch.nn.init.uniform_(self.inputs.weight[1:], -1 / size, 1 / size)
        torch.nn.init.zeros_(self.outputs.weight)
        self.get_targets, self.sg = loss.get_targets, sg

    def forward(self, contexts: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        words, labels, mask = map(torch.from_numpy, self.get_targets(target.numpy()))
        h, weight = self.inputs(contexts + 1), mask[:, None, :]  # a bag takes the mean
        if self.sg:
            weight = weight & (contexts >= 0)[:, :, None]
        else:
            h = h[:, None, :]
        scores = h @ self.outputs(words).mT
        return functional.binary_cross_entropy_with_logits(
            scores, labels.float().expand_as(scores), weight.float(), reduction="sum"
        )


def measure_torch_speed(corpus: Corpus, options: Options, seconds: float) -> float:
    """Train for about `seconds`, and return million tokens/s. Making batches is not timed."""
    torch.set_num_threads(options.workers)
    counts, size = corpus.vocabulary.counts, options.vector_size
    loss = CBOW(len(counts), size, options.window, counts=counts).ns_loss
    model = TorchModel(loss, options.sg)
    optimizer = torch.optim.SparseAdam(list(model.parameters()), options.alpha)
    sampler, random = WindowSampler(corpus, options), np.random.default_rng(0)
    elapsed, id_count = 0.0, 0
    for start in range(0, len(corpus.ids), CHUNK_SIZE):
        stop = min(len(corpus.ids), start + CHUNK_SIZE)
        windows = sampler.sample_windows(random, start, stop)
        contexts, centres = map(torch.from_numpy, windows.get_batch(slice(0, len(windows.left))))
        batch_count = math.ceil(len(centres) / options.batch_size)
        start_time = time.perf_counter()
        for x, t in zip(
            contexts.tensor_split(batch_count), centres.tensor_split(batch_count), strict=True
        ):
            optimizer.zero_grad()
            model(x, t).backward()
            optimizer.step()
        if start or stop == len(corpus.ids):  # the first steps allocate the optimizer's state
            elapsed += time.perf_counter() - start_time
            id_count += stop - start
        if elapsed > seconds:
            break
    return id_count / elapsed * corpus.tokens / len(corpus.ids) / 1e6
