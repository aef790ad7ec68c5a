"""Two gloo ranks under torchrun on loopback, against one process on the joined batches."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import nsc
from tests.training.problems import BITS, NUMBERS, WORDS, ByHand, X, dataset, fit, network
from tests.training.two_ranks import BY_WORD, two_rules, with_extra, with_heads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="binds to the interface lo")

TORCHRUN = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"
ON_LOOPBACK = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """For each case, what each rank saw."""
    folder = tmp_path_factory.mktemp("ranks")
    subprocess.run(
        [*TORCHRUN, *ON_LOOPBACK, "--module", "tests.training.two_ranks", folder],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        check=True,
        timeout=300,
    )
    first, second = (torch.load(folder / f"{rank}.pt", weights_only=True) for rank in range(2))
    return {case: (first[case], second[case]) for case in first}


def assert_weights(state, model):
    torch.testing.assert_close(dict(state), dict(model.state_dict()), atol=1e-10, rtol=1e-10)


def test_uneven_shards_reach_the_weights_of_the_joined_batches(seen):
    hand = ByHand(network(seed=0))
    joined = [[*range(34)][n : n + 8] + [*range(34, 48)][n : n + 8] for n in range(0, 34, 8)]

    def loss(values, rows):
        return functional.binary_cross_entropy_with_logits(values, torch.tensor(BITS)[rows])

    losses = hand.train_on(loss, torch.optim.Adam(hand.parameters(), 0.05), joined * 2)
    for state, history, *_ in seen["uneven"]:
        assert_weights(state, hand)
        expected = np.reshape(losses, (2, -1)) @ [len(rows) for rows in joined] / 48
        assert history["train_loss"] == pytest.approx(expected)


def test_metrics_are_over_all_ranks_and_there_is_one_progress_bar(seen):
    (state, history, shown, scores), (_, other, silent, same) = seen["uneven"]
    (model := network()).load_state_dict(state)
    expected = nsc.evaluate(model, dataset(BITS), ["accuracy", "auc"], loss="bce")
    assert history == other and scores == same
    assert {name: history[f"valid_{name}"][-1] for name in expected} == pytest.approx(expected)
    assert scores["auc"] == pytest.approx(expected["auc"])
    assert "epoch 2/2" in shown and not silent


def test_an_empty_shard_and_a_model_without_a_wrapper(seen):
    model, data = network(seed=0), dataset(NUMBERS)
    expected = fit(model, data, data, loss="mse", epochs=3, metrics="rmse", clip=0.1)
    for state, history in seen["empty"]:
        assert_weights(state, model)
        torch.testing.assert_close(history, dict(expected))


def test_ranks_that_see_different_labels_agree_on_their_order(seen):
    model, rows = network(3), np.concatenate([np.flatnonzero(own) for own in BY_WORD])
    fit(model, model.ground(dataset(WORDS))[rows], loss="cross_entropy", epochs=3, lr=0.05)
    for own, (state, classes, *targets) in zip(BY_WORD, seen["words"], strict=True):
        assert classes == model.classes
        assert_weights(state, model)
        for numbers in targets:
            assert [classes["y"][n] for n in numbers] == WORDS[own].tolist()


@pytest.mark.parametrize("case", ["own_loop", "missed_rule"])
def test_a_rule_that_one_rank_misses(seen, case):
    model = two_rules()
    fit(model, with_extra(slice(None)), loss="mse", epochs=1, batch_size=16, shuffle=False, lr=0.05)
    for state in seen[case]:
        assert_weights(state, model)


def test_ranks_with_different_predicates_train_as_one_and_stop_together(seen):
    expected = with_heads(slice(None), epochs=3)
    for found in seen["heads"]:
        torch.testing.assert_close(found, expected)


def test_the_ranks_resume_from_one_checkpoint(seen):
    for expected, resumed in seen["resumed"]:
        assert resumed == expected


def test_a_nan_on_one_rank_stops_all_with_its_rule(seen):
    first, second = seen["fault"]
    assert first == second and "the rule y(X)" in first


def test_least_squares_is_over_all_shards(seen):
    expected = np.linalg.lstsq(np.column_stack([np.ones(48), X]), NUMBERS, rcond=None)[0]
    for weight in seen["least_squares"]:
        np.testing.assert_allclose(weight[0], expected, atol=1e-12)


def test_one_rank_can_train_alone(seen):
    expected = fit(network(), dataset(NUMBERS), loss="mse", epochs=2)
    assert seen["alone"][1] == pytest.approx(expected.train_loss)
