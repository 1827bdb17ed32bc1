"""A full-softmax skip-gram with two dimensions, trained pair by pair on a dozen sentences."""

import argparse

from w2v_xp import SGD, KeyedVectors, SimpleSkipGram, Trainer, create_pairs, most_similar
from w2v_xp.backend import DeviceLike

SENTENCES = [
    "my dog sleeps indoors",
    "my cat sleeps indoors",
    "my dog chases birds",
    "my cat chases birds",
    "we eat fresh bread",
    "we eat fresh fruit",
    "we cook fresh fish",
    "we cook fresh rice",
    "friends play chess together",
    "friends play tennis together",
    "friends watch football together",
    "friends watch films together",
]


def train_pairs(
    sentences: list[str], device: DeviceLike
) -> tuple[SimpleSkipGram, dict[str, int], dict[int, str]]:
    contexts, centres, word_to_id, id_to_word = create_pairs(sentences, window_size=2)
    model = SimpleSkipGram(len(word_to_id), hidden_size=2, device=device)
    Trainer(model, SGD(0.01)).fit(
        contexts, centres, max_epoch=200, batch_size=1, eval_interval=None
    )
    return model, word_to_id, id_to_word


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--plot", metavar="IMAGE", help="draw the vectors into this file")
    args = parser.parse_args()

    model, word_to_id, id_to_word = train_pairs(SENTENCES, args.device)
    print(most_similar("dog", word_to_id, id_to_word, model.word_vecs, top=3))
    if args.plot:
        KeyedVectors.from_arrays(word_to_id, model.word_vecs).plot(
            list(word_to_id), args.plot, topn=0
        )
