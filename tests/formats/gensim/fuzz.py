"""Loads corrupted copies of the fixtures with 300 MB of free memory.

    python fuzz.py EMPTY_DIRECTORY ROUNDS [SEED]

Only `FormatError` may be raised.
"""

import pickletools
import random
import resource
import shutil
import sys
import warnings
from contextlib import suppress
from pathlib import Path

from w2v_xp import FastText, FormatError, Phrases, StateError, Word2Vec
from w2v_xp.io.gensim.vectors import read_vectors

MALFORMED_PICKLES = [
    b"Nr\xff\xff\xff\x7f",  # a memo of 2**31 entries
    b"\x8e" + (2**40).to_bytes(8, "little"),  # a terabyte of bytes
    b"})" + b"\x85" * 300_000 + b"Ns",  # a key too deep to hash
    b"})" + b"\x94" + b"".join(b"h%c\x86\x94" % i for i in range(99)) + b"Ns",  # or too wide
    b"]\x94h\x00a",  # a list in itself
]
VALUES = [b"N", b"]", b"}", b")", b"\x88", b"K\x00", b"J\xff\xff\xff\xff", b"J\xff\xff\xff\x7f"]
VALUES += [b"G\x7f\xf8" + bytes(6), b"\x8c\x01x", b"C\x01x", b"\x8a\xff" + b"\x7f" * 255]


def get_loaders(name):
    if name in {"phrases.model", "frozen.model"}:
        return [load_phrases]
    return [read_vectors, FastText.load if "fasttext" in name else Word2Vec.load]


def load_phrases(path):
    with suppress(StateError):  # its scoring function has another name now
        Phrases.load(path)[["new", "york"]]


def corrupt_data(data, is_pickle, rng):
    if is_pickle and rng.random() < 0.6:  # still a pickle, with one value of another type
        ops = [*pickletools.genops(data)]
        indices = [i for i, (op, *_) in enumerate(ops[:-1]) if op.stack_after and op.name != "MARK"]
        offset = ops[rng.choice(indices) + 1][2]
        return data[:offset] + b"0" + rng.choice(VALUES) + data[offset:]
    offset = rng.randrange(len(data))
    noise = rng.randbytes(rng.randrange(3))
    return data[:offset] + noise + data[offset + rng.choice([len(noise), len(noise), 1, 10**6]) :]


def main(work_directory, rounds, seed=0):
    warnings.simplefilter("ignore", UserWarning)
    rng, outcomes = random.Random(seed), []
    shutil.copytree(Path(__file__).parent, work_directory, dirs_exist_ok=True)
    files = sorted(
        path for path in Path(work_directory).glob("[0-9v]*/*") if path.suffix != ".json"
    )
    Word2Vec.load(files[0]), load_phrases(files[0].with_name("phrases.model"))  # for the imports
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 300 * 2**20,) * 2)
    for round_index in range(int(rounds)):
        path = rng.choice(files)
        original, is_array = path.read_bytes(), path.suffix in {".npy", ".npz"}
        main_name = "apart.model" + ".gz" * (path.suffix == ".npz") if is_array else path.name
        if round_index < len(MALFORMED_PICKLES):
            path, main_name = path.with_name("malformed"), "malformed"
            path.write_bytes(b"\x80\x04(" + MALFORMED_PICKLES[round_index] + b".")
        else:
            path.write_bytes(corrupt_data(original, path.suffix in {".model", ".kv"}, rng))
        try:
            rng.choice(get_loaders(main_name))(path.with_name(main_name))
            outcomes.append(True)
        except FormatError:
            outcomes.append(False)
        path.write_bytes(original)
    print(sum(outcomes), len(outcomes) - sum(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
