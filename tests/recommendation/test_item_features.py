"""Items without events get vectors from their features."""

import copy

import numpy as np
import pytest

from w2v_xp import Callback, FastText, OptionError, Word2Vec, to_cpu
from w2v_xp.recommendation.feature_sources import read_item_features

OPTIONS = {"sg": 1, "min_count": 1, "sample": 0, "cooccurrences": 20, "workers": 1, "epochs": 5}
FEATURES = {item: {"category": item // 10, "colour": item % 3} for item in range(120)}
NEW_ITEMS = {1000 + cluster: {"category": cluster, "colour": 0} for cluster in range(12)}


def assert_new_items_are_recommended(model):
    results = model.recommend_batch([[10 * i, 10 * i + 1] for i in range(12)], 1, among=NEW_ITEMS)
    assert [result[0][0] for result in results] == [*NEW_ITEMS]


@pytest.fixture(scope="module")
def model(histories, kernel_device):
    return Word2Vec(histories, item_features=FEATURES | NEW_ITEMS, device=kernel_device, **OPTIONS)


def test_an_item_without_events_is_recommended(model):
    assert_new_items_are_recommended(model)
    assert model.wv.most_similar(1003, topn=1)[0][0] // 10 == 3
    assert model._state.features.vectors.any(axis=1).all()
    assert b'\\"version\\": 3' in model.to_bytes()


@pytest.mark.parametrize("features", [FEATURES, None])
def test_items_are_added_to_a_saved_model_without_training(histories, features):
    model = copy.deepcopy(Word2Vec(histories, item_features=features, **OPTIONS | {"epochs": None}))
    before = model.wv[5].copy()
    model.add_item_features({str(key): value for key, value in (FEATURES | NEW_ITEMS).items()})
    assert_new_items_are_recommended(model)
    np.testing.assert_array_equal(model.wv[5], before)


@pytest.mark.parametrize("update", [False, True])
def test_a_new_item_learns_from_its_first_events(model, update):
    model, events = copy.deepcopy(model), [[55, 1003]] * 100
    if update:
        model.build_vocab(events, update=True)
    model.train(events)
    assert model.recommend([55], 1)[0][0] == 1003
    assert model.wv.get_vecattr(1003, "count") == 100


def test_an_interrupted_run_resumes_with_the_same_result(histories, tmp_path):
    class SaveAfterSecondEpoch(Callback):
        def on_epoch_end(self, model):
            if len(model.loss_history) == 2:
                model.save(tmp_path / "checkpoint")

    options = OPTIONS | {"item_features": FEATURES | NEW_ITEMS}
    expected = Word2Vec(histories, callbacks=[SaveAfterSecondEpoch()], **options)
    options |= {"checkpoint": tmp_path / "checkpoint", "resume": True}
    with pytest.raises(OptionError, match="other item_features"):
        Word2Vec(histories, **options | {"item_features": FEATURES})
    assert Word2Vec(histories, **options).to_bytes() == expected.to_bytes()


def test_tables_in_any_format_give_the_same_features(tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"sku": [7, 8, 8], "brand": ["Å\xa0b", None, None], "size": [1, 2, 1]})
    frame.to_csv(tmp_path / "a.csv")
    frame.to_csv(tmp_path / "b.csv", index=False, sep=";", encoding="utf-8-sig")
    frame.to_parquet(tmp_path / "c.parquet")
    reordered = frame.rename(columns={"sku": "item"})[["brand", "item", "size"]]
    expected = {7: ["brand=Å b", "size=1"], 8: ["size=2", "size=1"]}
    for source in frame, frame.set_index("sku"), reordered, *tmp_path.iterdir():
        assert read_item_features(source) == expected
    with pytest.raises(OptionError, match="name the column of items 'item'"):
        read_item_features(pd.DataFrame({"size": [1, 1, 2], "sku": [1, 2, 3]}))
    lists = pd.DataFrame({"item": ["a"], "tag": [["x", "y"]]})
    assert read_item_features(lists) == {"a": ["tag=x", "tag=y"]}


def test_invalid_features_are_rejected(histories):
    for features, message in [
        ({"other": "brand"}, "no item of the corpus"),
        ({1: []}, "has no features"),
        ([1, 2], "must be a dict"),
    ]:
        with pytest.raises(OptionError, match=message):
            Word2Vec(histories, item_features=features)
    with pytest.raises(OptionError, match="cannot be combined"):
        FastText(item_features=FEATURES)


@pytest.mark.parametrize("options", [{}, {"hs": 1}])
def test_adding_items_keeps_the_run_and_does_not_count_its_corpus_twice(histories, options):
    model = Word2Vec(histories, item_features=FEATURES, **OPTIONS | options)
    total_weight, nodes = model._state.cooccurrences.weights.sum(), copy.deepcopy(model.syn1)
    model.add_item_features(NEW_ITEMS)
    model = copy.deepcopy(model).resume(histories)
    np.testing.assert_array_equal(model.syn1, nodes)
    model.train(histories)
    assert model._state.cooccurrences.weights.sum() == total_weight
    assert_new_items_are_recommended(model)


def test_items_are_added_to_an_interrupted_run(histories, tmp_path):
    class SaveAfterSecondEpoch(Callback):
        def on_epoch_end(self, model):
            if len(model.loss_history) == 2:
                model.save(tmp_path / "checkpoint")

    Word2Vec(histories, item_features=FEATURES, callbacks=[SaveAfterSecondEpoch()], **OPTIONS)
    model = Word2Vec.load(tmp_path / "checkpoint")
    model.add_item_features(NEW_ITEMS)
    outputs = to_cpu(model.syn1neg).copy()
    assert len(model.resume(histories).loss_history) == 5
    assert (to_cpu(model.syn1neg) != outputs).any(axis=1).all()
    assert_new_items_are_recommended(model)


def test_any_iterable_lists_features_and_any_named_index_has_items():
    pd = pytest.importorskip("pandas")
    for values in range(2), pd.Series([0, 1]), iter("01"), {0: "a", 1: "b"}.keys():
        assert read_item_features({7: values}) == {7: ["0", "1"]}
    frame = pd.DataFrame({"item": [7], "brand": ["a"], "size": [1]}).set_index(["item", "brand"])
    assert read_item_features(frame) == {7: ["brand=a", "size=1"]}


def test_an_item_with_only_unknown_features_gets_the_mean_vector(model, caplog):
    model = copy.deepcopy(model)
    expected = to_cpu(model.wv.vectors)[model.wv.counts > 0].mean(axis=0)
    model.add_item_features({2000: {"category": "misspelt"}})
    np.testing.assert_allclose(to_cpu(model.wv[2000]), expected, atol=1e-6)
    assert "2000, share no feature" in caplog.text
