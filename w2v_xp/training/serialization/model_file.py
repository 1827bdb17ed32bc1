"""Converts between a `ModelState` and a model file, whose layout is in `io.native.model`."""

import copy
import inspect

import numpy as np

from w2v_xp.backend import Array, Device, wrap_memory_errors
from w2v_xp.config import NON_NEGATIVE_INT, SUBWORD_OPTIONS, SubwordOptions, check_option_names
from w2v_xp.errors import FormatError, StateError
from w2v_xp.io.native import model as layout
from w2v_xp.io.native.container import NativeFile
from w2v_xp.io.native.vectors import build_vector_tensors
from w2v_xp.io.streams import File
from w2v_xp.nn.optimizers import OPTIMIZERS, Optimizer
from w2v_xp.system.files import PathLike, get_file_id
from w2v_xp.training.cooccurrence import CooccurrenceTable
from w2v_xp.training.imported_huffman_tree import is_valid_path_table
from w2v_xp.training.optimizer_record import OptimizerRecord
from w2v_xp.training.schedule import Schedule
from w2v_xp.training.state import ModelState
from w2v_xp.vectors.serialization import read_native_vectors, release_mapping
from w2v_xp.vocabulary.rare_counts import RareCounts


def serialize_state(state: ModelState) -> tuple[dict[str, Array], dict[str, object]]:
    """Return the tensors and the metadata of the file."""
    if state.wv.vector_size != state.options.vector_size:
        raise StateError("wv no longer has the model's vector_size: save it alone, with wv.save")
    state.flush_backend()
    record, rare, schedule = state.optimizer_record, state.rare_counts, state.schedule
    tensors = {
        **build_vector_tensors(state.wv),
        "syn1neg": state.syn1neg,
        "syn1": state.syn1,
        "tree_paths": state.tree_paths,
        "pretrained_rows": state.pretrained_rows[state.pretrained_rows < len(state.wv)],
        "rare_counts": np.stack([rare.hashes, rare.counts]) if len(rare.hashes) else None,
        **dict(zip(layout.COOCCURRENCE_TENSORS, state.cooccurrences or (), strict=False)),
        **layout.name_optimizer_arrays(record.state),
        **state.get_extra_tensors(),
    }
    options = vars(state.options).copy()
    unspecified = state.unspecified.copy()
    if not options["deterministic"]:
        del options["deterministic"]
    if not options["cooccurrences"] and "cooccurrences" in unspecified:
        del options["cooccurrences"]
        unspecified.remove("cooccurrences")
    custom_class, schedule_keys = record.custom_class, [*layout.SCHEDULE_RANGES, "history"]
    header: layout.ModelHeader = {
        "options": options,
        "unspecified": sorted(unspecified),
        "corpus_defaults": state.corpus_defaults,
        "default_alpha": state.alpha,
        "optimizer": record.numbers if custom_class is None else None,
        "own_optimizer": (
            None if custom_class is None else {"class": custom_class, "numbers": record.numbers}
        ),
        "pretrained_checksum": state.pretrained_checksum,
        "corpus_count": state.corpus_count,
        "corpus_total_words": state.corpus_total_words,
        "train_count": state.train_count,
        "effective_min_count": state.effective_min_count,
        "trained_row_count": state.trained_row_count,
        "schedule": {key: getattr(schedule, key) for key in schedule_keys} if schedule else None,
        "trained_on": state.trained_on,
    }
    version = {"version": layout.FEATURE_VERSION} if layout.FEATURE_TENSORS[0] in tensors else {}
    return tensors, {**version, "model": header}


def release_mapped_matrices(state: ModelState, file: File) -> None:
    """Copy the matrices into memory if they map `file` and that would prevent replacing it."""
    vectors = state.wv.vectors
    release_mapping(state.wv, file)
    if state.wv.vectors is not vectors:
        matrices = state.syn1neg, state.syn1, state.tree_paths
        state.syn1neg, state.syn1, state.tree_paths = copy.deepcopy(matrices)
        state.cooccurrences = copy.deepcopy(state.cooccurrences)
        for arrays in state.optimizer_record.state:
            arrays[:] = copy.deepcopy(arrays)


def make_wrong_class_error(name: PathLike, has_subwords: bool) -> FormatError:
    class_name = "FastText" if has_subwords else "Word2Vec"
    return FormatError(f"{name} is a {class_name} model: open it with {class_name}.load")


def read_state[StateT: ModelState](
    source: PathLike | bytes, state_type: type[StateT], device: Device, mapped: bool = False
) -> StateT:
    """Read a model file, and validate everything that training relies on."""
    state, file_type = state_type(device), layout.MappedFile if mapped else NativeFile
    with file_type(source) as file, wrap_memory_errors(device), layout.wrap_header_errors(file):
        header = layout.read_header(file)
        _read_options(file, header, state)
        _read_weights(file, state)
        if mapped and not isinstance(source, bytes) and not device.is_gpu:
            state.wv.storage.mapped_file_id = get_file_id(source)
        state.read_extra_tensors(file)
        state.optimizer = _read_optimizer(file, header, state)
        state.pretrained_checksum = header["pretrained_checksum"]
        state.corpus_count = header["corpus_count"]
        state.corpus_total_words = header["corpus_total_words"]
        state.train_count = header["train_count"]
        state.effective_min_count = header["effective_min_count"]
        state.trained_row_count = header["trained_row_count"]
        state.schedule = Schedule(**header["schedule"]) if header["schedule"] else None
        state.trained_on = header["trained_on"]
    return state


def has_unfinished_run(path: PathLike) -> bool:
    with NativeFile(path) as file:
        schedule = layout.read_header(file)["schedule"]
    return schedule is not None and not Schedule(**schedule).finished


def _read_options(file: NativeFile, header: layout.ModelHeader, state: ModelState) -> None:
    stored, names = header["options"], vars(state.options).keys()
    has_subwords = any(name in stored for name in SUBWORD_OPTIONS)
    if has_subwords != isinstance(state.options, SubwordOptions):
        raise make_wrong_class_error(file.name, has_subwords)
    for name in stored.keys() - names:
        raise FormatError(
            f"{file.name} has the option {name!r}: load it with the class that saved it, or "
            "upgrade w2v_xp"
        )
    state.options = state.options.replace(**{name: stored[name] for name in names})
    state.unspecified, state.corpus_defaults = (
        set(header["unspecified"]),
        {**header["corpus_defaults"]},
    )
    check_option_names(map(str, state.unspecified), names)
    state.options.replace(**state.corpus_defaults)  # validates them


def _read_weights(file: NativeFile, state: ModelState) -> None:
    state.wv = read_native_vectors(state.vectors_type, file, state.device)
    layout.check_matrix(file, "vectors", state.wv.vectors, state.options.vector_size)
    if state.get_vocabulary().counts.sum(dtype=float) > 2**62:
        raise file.make_corrupt_error("the sum of tensor 'counts' is out of range")
    state.pretrained_rows = layout.read_pretrained_rows(file)
    state.rare_counts = RareCounts(*layout.read_rare_counts(file))
    if table := layout.read_cooccurrences(file):
        state.cooccurrences = CooccurrenceTable(*table)
    state.syn1neg, state.syn1 = (
        state.device.put(layout.read_matrix(file, name)) if name in file else None
        for name in ("syn1neg", "syn1")
    )
    if "tree_paths" in file and state.syn1 is not None:
        state.tree_paths = file.read_tensor("tree_paths")
        if not is_valid_path_table(state.tree_paths, state.syn1.shape[0]):
            raise file.make_corrupt_error("its tree_paths do not fit its syn1")


def _read_optimizer(
    file: NativeFile, header: layout.ModelHeader, state: ModelState
) -> Optimizer | OptimizerRecord:
    arrays = [[*map(state.device.put, group)] for group in layout.read_optimizer_arrays(file)]
    if (numbers := header["optimizer"]) is None:
        custom = header["own_optimizer"]
        assert custom  # `read_header` has read its numbers
        return OptimizerRecord(str(custom["class"]), custom["numbers"], arrays)
    optimizer_type = OPTIMIZERS[state.options.optimizer]
    parameters = inspect.signature(optimizer_type).parameters
    optimizer = optimizer_type(**{name: numbers[name] for name in parameters})
    optimizer.steps, optimizer.state = NON_NEGATIVE_INT.check("steps", numbers["steps"]), arrays
    if any(len(group) != optimizer_type.memory for group in arrays):
        raise file.make_corrupt_error("an array of its optimizer is missing")
    return optimizer
