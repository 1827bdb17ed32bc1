"""A user-defined model, trained on a real corpus: CBOW with a learnt weight for each position.

python scripts/positional_cbow.py CORPUS -o vectors.bin [--device gpu]
"""

import argparse
import logging

import numpy as np

from w2v_xp import (
    Adam,
    Embedding,
    KeyedVectors,
    Model,
    NegativeSamplingLoss,
    Trainer,
    read_corpus,
    resolve_device,
)
from w2v_xp.backend import Array, DeviceLike


class PositionalCBOW(Model):
    def __init__(self, counts: np.ndarray, size: int, window: int, device: DeviceLike) -> None:
        self.device = resolve_device(device)
        put, shape = self.device.put, (len(counts), size)
        initial = np.random.default_rng(1).uniform(-1 / size, 1 / size, shape).astype("float32")
        self.words = Embedding(put(initial), padding=True)
        self.weights = Embedding(put(np.full((2 * window, size), 1 / window, "float32")))
        self.loss = NegativeSamplingLoss(put(np.zeros(shape, "float32")), counts=counts, seed=1)
        self.layers = [self.words, self.weights, self.loss]
        self.positions = put(np.arange(2 * window))

    def forward(self, contexts: Array, target: Array) -> Array:
        self.v = self.words.forward(contexts)  # batch, position, size
        self.w = self.weights.forward(self.positions)  # position, size
        return self.loss.forward(self.device.xp.sum(self.v * self.w, axis=1), target)

    def backward(self, dout: float = 1) -> None:
        dh = self.loss.backward(dout)[:, None, :]
        self.words.backward(dh * self.w)
        self.weights.backward(self.device.xp.sum(dh * self.v, axis=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("-o", "--output", required=True, help="a word2vec binary file")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--device")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    corpus = read_corpus(args.corpus)
    model = PositionalCBOW(corpus.vocabulary.counts, size=100, window=5, device=args.device)
    Trainer(model, Adam(0.005)).fit_corpus(corpus, window=5, epochs=args.epochs)
    vectors = KeyedVectors.from_arrays(corpus.vocabulary.keys, model.word_vecs)
    vectors.save_word2vec_format(args.output, binary=True)
