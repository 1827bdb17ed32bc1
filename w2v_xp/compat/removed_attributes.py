"""Replacements for the attributes that gensim 4 removed, and for those that are not supported."""

from w2v_xp.config import RENAMED


def _expand_names(hints: dict[str, str]) -> dict[str, str]:
    """Give each of the space-separated names in a key its own entry."""
    return {name: hint for names, hint in hints.items() for name in names.split()}


_COMMON_HINTS = {
    "add_lifecycle_event lifecycle_events": (
        "lifecycle events are omitted so that saved files are reproducible; use logging"
    ),
}
# Assigning these raises too, since the value would have no effect.
UNASSIGNABLE_VECTORS_HINTS = _expand_names({
    "vocab": "use key_to_index, index_to_key, len(wv), and get_vecattr(key, 'count')",
    "index2word index2entity": "use index_to_key",
    "syn0": "use vectors",
    "syn0norm vectors_norm": "use get_normed_vectors()",
    "vectors_vocab_lockf vectors_ngrams_lockf": "use vectors_lockf, which locks a word's vector",
})  # fmt: skip
VECTORS_HINTS = UNASSIGNABLE_VECTORS_HINTS | _expand_names(_COMMON_HINTS | {
    "wv": "this object is the vectors, so omit .wv",
    "add": "use add_vectors",
    "accuracy": "use evaluate_word_analogies",
    "syn0_vocab": "use vectors_vocab",
    "syn0_ngrams": "use vectors_ngrams",
    "num_ngram_vectors": "use bucket",
    "get_keras_embedding": "pass wv.vectors to keras.layers.Embedding as its weights",
    "similarity_matrix": "use most_similar_batch(wv.index_to_key)",
    "similarity_unseen_docs": "use n_similarity, or compare the rows of encode(texts)",
    "expandos": "use counts, and get_vecattr",
    "next_index": "use len(wv)",
    "resize_vectors": "use add_vectors, or replace(keys, vectors)",
    "init_post_load": "use load_facebook_vectors",
    "sort_by_descending_frequency": (
        "reordering a model's rows would misalign its output weights, so make a copy with "
        "vectors_for_all(sorted_keys, copy_vecattrs=True)"
    ),
    "log_accuracy": "print the sections that evaluate_word_analogies returns",
    "log_evaluate_word_pairs": "print the result of evaluate_word_pairs",
})  # fmt: skip
MODEL_HINTS = {name: f"use {new_name}" for name, new_name in RENAMED.items()}
MODEL_HINTS |= _expand_names(_COMMON_HINTS | {
    "scan_vocab prepare_vocab prepare_weights init_weights update_weights reset_weights "
    "scale_vocab finalize_vocab": "call build_vocab, which includes this step",
    "create_binary_tree make_cum_table cum_table": "omit it, since train includes this step",
    "add_null_word null_word": "use wv.add_vector to add a key for padding",
    "seeded_vector random": "pass seed= to the model, and read wv.vectors after build_vocab",
    "score": "use predict_output_word, or loss_history for the training corpus",
    "estimate_memory": "sum the nbytes of wv.vectors, syn1neg and syn1",
    "total_train_time": "time the call of train",
    "min_alpha_yet_reached": "use min_alpha, the learning rate at which training ends",
    "vocabulary raw_vocab vocab": "use wv.key_to_index and wv.counts; the options are on the model",
    "trainables": "use syn1neg, syn1 and wv.vectors_lockf",
    "index2word": "use wv.index_to_key",
    "syn0": "use wv.vectors",
    "delete_temporary_training_data": "keep model.wv and delete the model",
    "accuracy": "use wv.evaluate_word_analogies",
    "load_word2vec_format": "use KeyedVectors.load_word2vec_format",
    "save_word2vec_format": "use wv.save_word2vec_format",
    "load_fasttext_format load_binary_data": "use w2v_xp.load_facebook_model",
})  # fmt: skip
PHRASES_HINTS = _expand_names(_COMMON_HINTS | {"common_terms": "use connector_words"})


def make_attribute_error(cls: type, name: str, hints: dict[str, str]) -> AttributeError:
    """Return the error for a missing attribute, with its replacement if `hints` has one."""
    hint = f": {hints[name]}" if name in hints else ""
    return AttributeError(f"{cls.__name__} has no attribute {name!r}{hint}")


class ModelMetaclass(type):
    """Names the replacement of a class method, such as `Word2Vec.load_word2vec_format`."""

    def __getattr__(cls, name: str) -> object:
        raise make_attribute_error(cls, name, MODEL_HINTS)
