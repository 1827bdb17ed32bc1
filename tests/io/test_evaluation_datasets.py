"""Files of rated pairs and analogies, as people save them."""

import gzip

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from w2v_xp import FormatError, KeyedVectors
from w2v_xp.io.evaluation_datasets import is_pair_dataset, read_analogies, read_pairs
from w2v_xp.vectors.evaluation import PairScore


@pytest.mark.parametrize(
    "content",
    [
        "a b 1.5\nc d 2",
        "\ufeff# comment\r\na\tb\t1.5\r\n\r\nc\td\t2 \r\n",
        'Word 1,Word 2,Human (mean)\n"a",b,1.5\nc,d,2\n,,\n',
        "id,word1,word2,score\nq1,a,b,1.5\nq2,c,d,2\n",
        ",word1,word2,score\n0,a,b,1.5\n1,c,d,2\n",
        "My ratings\na\t\tb\t1.5\nc\td\t\t2\n",
        "Ratings of 2024\nword1,word2,score\na,b,1.5\nc,d,2\n",
        ",a,b,1.5\n,c,d,2\n",
        "#word1 word2 score\n# made in 2024\na b 1.5\nc d 2.\n",
        "a\tb\tV\t1.5\tSYNONYMS\nc\td\tV\t2\tNONE\n",
        "a;b;1,5\nc;d;2\n",
        "word1\tword2\tPOS\tSimLex999\tconc\na\tb\tA\t1.5\t2.7\nc\td\tN\t2\t3.1\n",
    ],
)
def test_pair_sets_as_published(tmp_path, content):
    (tmp_path / "set").write_bytes(content.encode())
    assert read_pairs(tmp_path / "set") == [("a", "b", 1.5), ("c", "d", 2)]


def test_bad_sets_name_the_line(tmp_path):
    (tmp_path / "set").write_text("a b 1\nc d\n")
    with pytest.raises(FormatError, match="line 2: expected two words and a score"):
        read_pairs(tmp_path / "set")
    with pytest.raises(FormatError, match="line 1: expected four words"):
        read_analogies(tmp_path / "set")


@pytest.mark.parametrize("score", ["about 1.5", "5 stars", "NaN", "n/a", "-inf", "#DIV/0!", "#N/A"])
def test_a_first_pair_with_no_score_is_not_a_header(tmp_path, score):
    (tmp_path / "set").write_text(f"a\tb\t{score}\na\tc\t2\n")
    with pytest.raises(FormatError, match="line 1"):
        read_pairs(tmp_path / "set")


def test_a_set_matches_accents_saved_either_way(tmp_path):
    wv = KeyedVectors.from_arrays(["caf\u00e9", "tea", "nai\u0308ve"], [[1, 0], [2, 1], [0, 1]])
    (tmp_path / "set").write_text("cafe\u0301 tea 9\nna\u00efve tea 1\n", "utf-8")
    _, spearman, percent_unknown = wv.evaluate_word_pairs(tmp_path / "set")
    assert (spearman[0], percent_unknown) == (pytest.approx(1), 0)


def test_the_public_sets_are_read_completely(shared_data):
    sizes = {
        "EN-MEN-TR-3k.txt": 3000,
        "EN-MTurk-771.txt": 771,
        "simlex999.txt": 999,
        "wordsim353.tsv": 353,
    }
    assert {name: len(read_pairs(shared_data / "eval" / name)) for name in sizes} == sizes
    sections = read_analogies(shared_data / "eval" / "questions-words.txt")
    assert (len(sections), sum(len(questions) for _, questions in sections)) == (14, 19_544)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("a,b,1.5,0.3\nc,d,,0.7\n", 2),
        ("a\tb\t\t0.3\nc\td\t2\t0.7\n", 1),
        ("word1\tword2\tPOS\tscore\tsd\na\tb\tN\t\t0.3\nc\td\tN\t2\t0.7\n", 2),
        ("a,b,\nc,d,2\n", 1),
        ("a\tb\t\nc\td\t2\n", 1),
        ("a b\nc d 2\n", 1),
        ("a,b,?\nc,d,2\n", 1),
        ("first,second,mean\na,b\nc,d,2\n", 2),
        ("word1,word2,score\na,b,high\nc,d,2\n", 2),
        ("q1,old,new,1.5\nq2,up,down,2\n", 1),
        ("1,old,new,1.5\n", 1),
        ("a b 1\nnew york city 5\n", 2),
        ("a,b,1\n,d,2\n", 2),
        ("a,b,1,5\n", 1),
        ("a b 1e999\n", 1),
    ],
)
def test_an_ambiguous_pair_names_its_line(tmp_path, content, line):
    (tmp_path / "set").write_text(content)
    assert is_pair_dataset(tmp_path / "set")
    with pytest.raises(FormatError, match=f"line {line}: "):
        read_pairs(tmp_path / "set")


def test_a_hashtag_is_a_word(tmp_path):
    (tmp_path / "set").write_text("#tbt photo 5\n#a remark\na b 1\n")
    assert read_pairs(tmp_path / "set") == [("#tbt", "photo", 5), ("a", "b", 1)]
    (tmp_path / "set").write_text("#tbt photo #yum food\n#a remark\n")
    assert read_analogies(tmp_path / "set") == [("questions", [["#tbt", "photo", "#yum", "food"]])]


@pytest.mark.parametrize("read", [is_pair_dataset, read_pairs, read_analogies])
def test_a_truncated_set_is_a_format_error(tmp_path, read):
    (tmp_path / "set.gz").write_bytes(gzip.compress(b"a b 1\n" * 50)[:-12])
    with pytest.raises(FormatError, match=r"set\.gz.*download it again"):
        read(tmp_path / "set.gz")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=20))
def test_correlations_with_ties_are_scipys(pairs):
    values = tuple(np.array([(0, 1), (1, 0), *pairs], float).T)
    expected = stats.pearsonr(*values)[0], stats.spearmanr(*values)[0]
    assert PairScore(values, 0).compute_correlations() == pytest.approx(expected, abs=1e-12)
