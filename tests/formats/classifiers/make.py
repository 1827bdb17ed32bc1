"""Train tiny classifiers with the fasttext program, and record what its predict-prob prints.

The samples were made with fastText 0.9.2. Run this in an empty directory, to add samples only.
"""

import json
import random
import subprocess
from pathlib import Path

VOCABULARIES = {
    "en": "the house is open and we walk to school with her",
    "fr": "la maison est ouverte et nous allons à l'école déjà",
    "ru": "этот дом открыт и мы идём в школу с ней",
    "ja": "この 家 は 開いて いる 学校 へ 行きます 我们 去",
    "絵文字": "😀 🎉🎉 👍🏽 ❤️ 🏠 ok😀 🇯🇵",
}
TEXTS = [
    "the house is open",
    "nous allons à l'école",
    "walking houses, unheard-of Überraschung",
    "мы идём в школу",
    "домами школьник",
    "この 家 は 開いて いる",
    "我们今天去学校。",
    "😀 👍🏽 ok😀",
    "🎉🦄 👨‍👩‍👧",
    "the дом 家 🏠 la la la",
    "  we\twalk\rto\vschool\fwith\0her ",
    "we\u00a0walk\u3000家",
    "__label__ru the __label__unknown house",
    "x",
    "",
]
TRAINING = "-dim 5 -bucket 400 -epoch 30 -lr 0.5 -thread 1 -seed 1 -verbose 0"
MODELS = {  # the flags for training, and for quantizing
    "softmax": ("-loss softmax -wordNgrams 3 -minn 2 -maxn 4", ""),
    "hs": ("-loss hs -minn 1 -maxn 3", "-qnorm -cutoff 300"),
    "ns": ("-loss ns -neg 2 -wordNgrams 2", "-dsub 3 -cutoff 260"),
    "ova": ("-loss one-vs-all -wordNgrams 2 -minn 3 -maxn 3", "-qnorm -dsub 1"),
    "qout": ("-loss softmax -wordNgrams 2 -epoch 99", "-qnorm -qout"),  # needs 256 labels
}


def run_fasttext(command, text=""):
    arguments = ["fasttext", *command.split()]
    return subprocess.run(arguments, input=text.encode(), capture_output=True, check=True).stdout


def write_corpus(labels_per_language):
    generator = random.Random(0)
    with open("corpus.txt", "w", encoding="utf-8") as file:
        for rank, (language, words) in enumerate(VOCABULARIES.items()):
            lines = [
                f"__label__{language}{i % labels_per_language or ''} "
                + " ".join(generator.choices(words.split(), k=generator.randint(1, 5)))
                for i in range((120, 60, 60, 60, 53)[rank])  # ties, for the tree
            ]
            file.writelines(line + "\n" for line in lines)
    lines = Path("corpus.txt").read_bytes().splitlines(keepends=True)
    Path("corpus.txt").write_bytes(b"".join(generator.sample(lines, len(lines))))


def record_predictions(path):
    printed = run_fasttext(f"predict-prob {path} - 5", "\n".join([*TEXTS, ""])).decode()
    return dict(zip(TEXTS, printed.splitlines(), strict=True))


if __name__ == "__main__":
    predictions = {}
    for name, (training, quantizing) in MODELS.items():
        write_corpus(53 if name == "qout" else 1)
        run_fasttext(f"supervised -input corpus.txt -output {name} {TRAINING} {training}")
        run_fasttext(f"quantize -input corpus.txt -output {name} {quantizing}")
        for path in f"{name}.bin", f"{name}.ftz":
            predictions[path] = record_predictions(path)
    text = json.dumps(predictions, ensure_ascii=False, indent=1)
    Path("predictions.json").write_text(text + "\n", encoding="utf-8")
