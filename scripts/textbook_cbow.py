"""The first example of "Deep Learning from Scratch 2": CBOW on one sentence."""

import argparse

from w2v_xp import (
    Adam,
    SimpleCBOW,
    Trainer,
    convert_one_hot,
    create_contexts_target,
    most_similar,
    preprocess,
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device")
parser.add_argument("--plot", metavar="IMAGE", help="draw the loss into this file")
args = parser.parse_args()

corpus, word_to_id, id_to_word = preprocess("You say goodbye and I say hello.")
contexts, target = create_contexts_target(corpus, window_size=1)
contexts, target = convert_one_hot(contexts, 7), convert_one_hot(target, 7)

model = SimpleCBOW(vocab_size=7, hidden_size=5, device=args.device)
trainer = Trainer(model, Adam())
trainer.fit(contexts, target, max_epoch=1000, batch_size=3)

print(most_similar("you", word_to_id, id_to_word, model.word_vecs))
if args.plot:
    trainer.plot(args.plot)
