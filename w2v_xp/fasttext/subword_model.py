"""`FastText`: `Word2Vec` with subwords, and fastText's own model files."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from w2v_xp.backend import Device, DeviceLike
from w2v_xp.config import CHECKPOINT_SECONDS, SUBWORD_OPTIONS, SubwordOptions
from w2v_xp.corpus.readers.sources import Source
from w2v_xp.errors import OptionError
from w2v_xp.io.fasttext.writer import write_facebook
from w2v_xp.nn.optimizers import Optimizer
from w2v_xp.recommendation.feature_sources import FeatureSource
from w2v_xp.system.files import PathLike
from w2v_xp.training.corpus_cache import CorpusFile
from w2v_xp.training.pretrained import Vectors
from w2v_xp.training.subwords.state import SubwordState
from w2v_xp.training.trimming import TrimRule
from w2v_xp.vectors.facebook import read_facebook
from w2v_xp.word2vec import OptionAttribute, Word2Vec

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


class FastText(Word2Vec):
    """Trains vectors for words and for their character n-grams, so that any word gets a vector.

    It has all the arguments, attributes and methods of `Word2Vec`, and three more options.

    Args:
        min_n: The minimum n-gram length. Default: 3.
        max_n: The maximum n-gram length; 0 for no n-grams. Default: 6.
        bucket: Hash buckets for n-grams. Unused ones take no memory. Default: 2000000.

    Example:
        >>> sentences = [["cats", "chase", "mice"], ["dogs", "chase", "cats"]] * 50
        >>> model = FastText(sentences)
        >>> model.wv.most_similar("chased", topn=1)[0][0]
        'chase'
    """

    state_type = SubwordState

    min_n = OptionAttribute[int]()
    max_n = OptionAttribute[int]()
    bucket = OptionAttribute[int]()

    def __init__(
        self,
        sentences: Source | None = None,
        corpus_file: CorpusFile | None = None,
        *,
        min_n: int | None = None,
        max_n: int | None = None,
        bucket: int | None = None,
        vector_size: int | None = None,
        window: int | None = None,
        min_count: int | None = None,
        max_final_vocab: int | None = None,
        sg: int | None = None,
        hs: int | None = None,
        negative: int | None = None,
        ns_exponent: float | None = None,
        sample: float | None = None,
        cbow_mean: int | None = None,
        shrink_windows: int | None = None,
        alpha: float | None = None,
        min_alpha: float | None = None,
        epochs: int | None = None,
        optimizer: str | Optimizer | None = None,
        batch_size: int | None = None,
        freeze: bool | None = None,
        cooccurrences: int | None = None,
        workers: int | None = None,
        deterministic: bool | None = None,
        seed: int | None = 1,
        max_vocab_size: int | None = None,
        trim_rule: TrimRule | None = None,
        device: DeviceLike = None,
        callbacks: Iterable[object] = (),
        progress: bool | None = None,
        pretrained: Vectors | None = None,
        item_features: FeatureSource | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_interval: float = CHECKPOINT_SECONDS,
        resume: bool = False,
        comm: "Intracomm | None" = None,
        **keywords: Any,
    ) -> None:
        arguments = {name: v for name, v in locals().items() if name not in {"self", "keywords"}}
        Word2Vec.__init__(self, **arguments, **keywords)

    def configure(self, **changes: Any) -> None:
        """Change several options at once, as `Word2Vec.configure` does.

        Args:
            **changes: Options of the constructor. Those for n-grams are fixed by `build_vocab`.

        Raises:
            OptionError: An option is unknown or out of range, or `min_n` exceeds a `max_n` above 0.
        """
        if changes.keys() & SUBWORD_OPTIONS and not len(self.wv):
            lengths = {name: changes.get(name, getattr(self, name)) for name in ("min_n", "max_n")}
            options = SubwordOptions(**{name: n for name, n in lengths.items() if n is not None})
            if options.min_n > options.max_n > 0:
                raise OptionError(
                    f"min_n={options.min_n} exceeds max_n={options.max_n}: raise max_n, or set "
                    "max_n=0 for no n-grams"
                )
        super().configure(**changes)


def load_facebook_model(path: PathLike, encoding: str = "utf-8", **keywords: Any) -> FastText:
    """Read fastText's `.bin` as a model that can be trained further.

    For queries alone, `load_facebook_vectors` is faster and needs less memory.

    Args:
        path: A file or URL, which may be compressed.
        encoding: Of the words.
        **keywords: `FastText`'s, except a corpus. Options override the file's.

    Raises:
        FormatError: The model is supervised or quantised, or the file is truncated or corrupt.
    """

    def read_file(device: Device) -> SubwordState:
        state, saved = SubwordState(device), read_facebook(path, encoding, device)
        state.configure(**saved.options)
        state.wv, state.corpus_total_words = saved.wv, saved.tokens
        state.syn1neg = None if saved.outputs is None else device.put(saved.outputs)
        state.trained_row_count = len(saved.wv)
        return state

    return FastText._load_with(read_file, keywords)


def save_facebook_model(model: Word2Vec, path: PathLike) -> None:
    """Write a `.bin` from which fastText and gensim compute this model's vectors.

    The file has a row for every one of the `bucket` buckets, so it is larger than `model.save`'s.

    Args:
        model: A `FastText`, or a `Word2Vec` for a file without n-grams.
        path: The file, compressed if its suffix says so.

    Raises:
        FormatError: A key contains white space, which the format cannot hold.
    """
    with model.device.activate():
        write_facebook(path, model.wv, vars(model.options), model.syn1neg)
