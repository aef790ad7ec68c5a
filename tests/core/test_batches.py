"""Splitting a ground dataset and cutting it into batches."""

import gc

import numpy as np
import pytest
import torch

from nsc import Dataset, NscError
from nsc.modules import GRU, GCNConv
from tests.core.support import model_of

SAMPLES, STEPS = np.repeat(np.arange(5), 4), np.tile([3, 1, 4, 2], 5)


@pytest.fixture(scope="module")
def model():
    return model_of("h(K, T) :- x(K, T).")


@pytest.fixture(scope="module")
def ground(model):
    """Each query's value and target are its position."""
    table = {"s": SAMPLES, "key": np.arange(20) % 2, "step": STEPS, "v": np.arange(20.0)}
    data = Dataset().add_facts("x", table, terms=["key", "step"], values="v", sample="s")
    return model.ground(data.add_queries("h", table, terms=["key", "step"], target="v", sample="s"))


def positions(part):
    return part.targets.long().numpy()


def test_a_split_is_seeded_and_loses_nothing(model, ground):
    first, rest = ground.split(0.75, seed=1)
    assert (len(first), len(rest)) == (15, 5)
    assert sorted([*positions(first), *positions(rest)]) == list(range(20))
    assert torch.equal(model(rest), rest.targets)
    assert torch.equal(ground.split(0.75, seed=1)[1].targets, rest.targets)
    assert not torch.equal(ground.split(0.75, seed=2)[1].targets, rest.targets)


@pytest.mark.parametrize(
    ("by", "groups", "count"), [("sample", SAMPLES, 3), ("step", STEPS, 2), (1, STEPS, 2)]
)
def test_a_split_keeps_groups_whole(ground, by, groups, count):
    first, rest = (set(groups[positions(part)]) for part in ground.split(0.6, by=by, seed=0))
    assert len(first) == count
    assert first.isdisjoint(rest)


def test_a_split_by_time_puts_the_earliest_first_and_parts_no_tie(ground):
    first, rest = ground.split(0.4, by="time")
    assert set(STEPS[positions(first)]) == {1, 2}
    assert set(STEPS[positions(rest)]) == {3, 4}


@pytest.mark.parametrize(("by", "sizes"), [("query", [3] * 6 + [2]), ("sample", [12, 8])])
def test_batches_hold_each_query_once(model, ground, by, sizes):
    batches = ground.batches(3, by=by, shuffle=True, seed=0)
    first, second = list(batches), list(batches)
    assert [len(batch) for batch in first] == sizes
    assert len(batches) == len(sizes)
    for batch in first + second:
        assert model(batch).tolist() == batch.targets.tolist() == batch.indices
    orders = [[n for batch in each for n in batch.indices] for each in (first, second)]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(20))
    assert orders[0] != orders[1]


@pytest.mark.parametrize(
    "index", [[4, 4, -1], slice(2, 9, 3), np.arange(20) % 7 == 0, torch.tensor([5, 0]), []], ids=str
)
def test_an_index_chooses_queries(model, ground, index):
    expected = np.arange(20.0)[index.numpy() if isinstance(index, torch.Tensor) else index]
    assert model(ground[index]).tolist() == ground[index].targets.tolist() == expected.tolist()


def test_an_empty_dataset_has_no_values(model):
    assert model.predict(Dataset()).tolist() == []


def test_class_labels_keep_their_outputs_across_datasets():
    def labelled(labels):
        scores = np.eye(3)[[["bird", "cat", "dog"].index(x) if x != "eel" else 0 for x in labels]]
        table = {"n": np.arange(len(labels)), "v": scores, "kind": labels}
        return (
            Dataset()
            .add_facts("x", table, terms="n", values="v")
            .add_queries("y", table, terms="n", target="kind")
        )

    model = model_of("y(X) :- x(X).")
    assert model.ground(labelled(["dog", "bird", "cat"])).targets.tolist() == [2, 0, 1]
    assert model.ground(labelled(["dog", "cat"])).targets.tolist() == [2, 1]
    frame = model.predict(labelled(["dog"])).to_pandas()
    assert frame.to_dict("list") == {
        "n": [0],
        "value": [[0, 0, 1]],
        "label": ["dog"],
        "target": ["dog"],
    }
    with pytest.raises(NscError, match="'eel'"):
        model.ground(labelled(["eel"]))


def test_groups_may_be_given_for_each_query(ground):
    groups = np.array(list("abcde")).repeat(4)[::-1]
    first, rest = (set(groups[positions(part)]) for part in ground.split(0.6, by=groups, seed=0))
    assert (len(first), len(rest)) == (3, 2)
    assert [len(batch) for batch in ground.batches(2, by=list(groups))] == [8, 8, 4]


def test_two_class_labels_of_a_scalar_suit_a_binary_loss():
    table = {"n": [0, 1], "v": [-1.0, 1.0], "left": ["no", "yes"]}
    data = Dataset().add_facts("x", table, terms="n", values="v")
    model = model_of("y(X) :- x(X).")
    ground = model.ground(data.add_queries("y", table, terms="n", target="left"))
    for part in (ground, ground.batches(2)[0]):
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(part), part.targets)
        assert loss.item() == pytest.approx(np.log1p(np.exp(-1)))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_data_loader_gives_positions_in_the_ground_dataset(model, ground, workers):
    part, seen = ground[5:], []
    for batch in torch.utils.data.DataLoader(part, 4, shuffle=True, num_workers=workers):
        assert [5 + index for index in batch.indices] == model(batch).tolist()
        seen += batch.indices
    assert sorted(seen) == list(range(15))


def test_a_ground_dataset_keeps_nothing_of_a_deleted_model():
    template = [GRU(2, 3, "h", "x", final="last"), GCNConv(3, 1, "y", "last", "edge")]
    nodes = np.arange(200)
    events = {"n": nodes.repeat(3), "v": np.random.default_rng(0).normal(size=(600, 2))}
    data = Dataset().add_sequence("x", events, key="n", values="v")
    data.add_facts("edge", {"a": nodes, "b": nodes[::-1]}, terms=["a", "b"])
    ground = model_of(template).ground(data.add_queries("y", {"n": nodes}, terms="n"))

    def objects_after_a_model():
        model_of(template)(ground).sum().backward()
        gc.collect()
        return sum(type(x) is torch.Tensor or "nsc." in str(type(x)) for x in gc.get_objects())

    objects_after_a_model()
    assert objects_after_a_model() == objects_after_a_model()
