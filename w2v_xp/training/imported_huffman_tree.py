"""Hierarchical softmax on a tree that was loaded with a model.

Trees differ in how they order equal counts, and `syn1` is valid only for the tree that it was
trained on. A path lists node numbers from 1, negated where the code bit is 1, and then zeros.
"""

import numpy as np

from w2v_xp.kernels.shared.layout import MAX_PATH
from w2v_xp.vocabulary.huffman import HuffmanTree


def is_valid_path_table(paths: np.ndarray, word_count: int) -> bool:
    """Whether each word has a path of existing nodes that the kernel can follow."""
    if paths.dtype != np.int32 or paths.ndim != 2 or paths.shape[0] != word_count:
        return False
    if not (1 <= paths.shape[1] <= MAX_PATH and (abs(paths.astype(int)) < word_count).all()):
        return False
    is_node = paths != 0
    return bool(is_node[:, 0].all() and (is_node[:, :-1] >= is_node[:, 1:]).all())


def build_tree_from_paths(paths: np.ndarray, counts: np.ndarray) -> HuffmanTree:
    depths = np.count_nonzero(paths, axis=1).astype(np.int32)
    nodes = abs(paths[paths != 0]) - 1
    node_counts = np.bincount(nodes, np.repeat(np.maximum(counts, 1), depths), len(paths))
    return HuffmanTree(paths, depths, node_counts.astype(np.int64))


def convert_gensim_tree(
    codes: list[np.ndarray], points: list[np.ndarray], syn1: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the paths, and `syn1` numbered from the root; gensim numbers nodes towards it."""
    word_count, shapes = len(syn1), [code.shape for code in codes]
    is_integral = all(array.dtype.kind in "iu" for array in (*codes, *points))
    if not is_integral or len(shapes) != word_count or shapes != [point.shape for point in points]:
        raise ValueError("its Huffman tree does not match its words")
    if not set(shapes) <= {(depth,) for depth in range(1, MAX_PATH + 1)}:
        raise ValueError("a path in its Huffman tree is empty or too long")
    depths: np.ndarray = np.array(shapes)
    paths = np.zeros((word_count, depths.max()), np.int32)
    nodes = word_count - 1 - np.concatenate(points, dtype=np.int64, casting="unsafe")
    paths[np.arange(paths.shape[1]) < depths] = np.where(np.concatenate(codes), -nodes, nodes)
    if not is_valid_path_table(paths, word_count):
        raise ValueError("its Huffman tree has nodes that do not exist")
    return paths, np.concatenate([syn1[-2::-1], syn1[-1:]])
