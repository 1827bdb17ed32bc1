"""Converting a model that gensim saved into the state from which training continues."""

from w2v_xp.backend import Device
from w2v_xp.errors import OptionError, warn_caller
from w2v_xp.io.gensim.archive import PickleFile, Scalar
from w2v_xp.io.gensim.model import has_subwords, read_model
from w2v_xp.system.terminal import escape_unprintable
from w2v_xp.training.imported_huffman_tree import convert_gensim_tree
from w2v_xp.training.serialization.model_file import make_wrong_class_error
from w2v_xp.training.state import COUNTERS, ModelState

GENSIM_DEFAULTS = {"workers": 3, "alpha": 0.025}  # these are treated as unspecified
# gensim has no such options, so an attribute with one of these names is the user's.
NATIVE_OPTIONS = {"optimizer", "batch_size", "freeze", "deterministic"}
SHAPE_OPTIONS = ("vector_size", "min_n", "max_n", "bucket")  # the weights depend on these


def read_gensim_model[State: ModelState](
    file: PickleFile, state_type: type[State], device: Device
) -> State:
    """Load and validate a model, and warn of anything in the file that is skipped."""
    state = state_type(device)
    option_names = [name for name in vars(state.options) if name not in NATIVE_OPTIONS]
    if (is_fasttext := has_subwords(file)) != ("bucket" in option_names):
        raise make_wrong_class_error(file.name, is_fasttext)
    with file.wrap_errors():
        model = read_model(file, [*option_names, *COUNTERS])
        counters = {name: model.scalars.pop(name, None) for name in COUNTERS}
        keys, vectors, counts, ngrams = model.wv
        model.skipped += _apply_options(state, model.scalars | {"vector_size": vectors.shape[1]})
        state.wv = state_type.vectors_type.from_arrays(keys, device.put(vectors), counts)
        state.wv.ngrams = ngrams and ngrams.to(device)
        if model.lock_factors is not None:
            state.wv.vectors_lockf = model.lock_factors
        if model.syn1neg is not None:
            state.syn1neg = device.put(model.syn1neg)
        if model.syn1 is not None:
            state.tree_paths, syn1 = convert_gensim_tree(model.codes, model.points, model.syn1)
            state.syn1 = device.put(syn1)
    state.effective_min_count = state.options.min_count
    for name, value in counters.items():
        if isinstance(value, int) and value >= 0:
            setattr(state, name, value)
    if model.skipped:
        warn_caller(f"{file.name}: skipped {escape_unprintable('; '.join(model.skipped))}")
    return state


def _apply_options(state: ModelState, options: dict[str, Scalar]) -> list[str]:
    """Set the valid options, and describe the others, since gensim accepts any value."""
    state.configure(**{name: options.pop(name) for name in SHAPE_OPTIONS if name in options})
    skipped = []
    for name, value in options.items():
        try:
            if value != GENSIM_DEFAULTS.get(name):
                state.configure(**{name: value})
        except OptionError:
            note = ", with which gensim trains nothing" if name == "workers" else ""
            skipped.append(f"{name}={value!r:.40}{note} (the default is used)")
    return skipped
