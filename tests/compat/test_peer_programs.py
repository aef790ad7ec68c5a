"""What whole programs do beside training: read samples, step by torch, and carry weights over."""

import warnings

import pytest
import torch

import nsc
from nsc.compat.inference import EvaluationInferenceEngine, InferenceEngine
from nsc.errors import DataError, GroundingError
from tests.compat.harness import agree, build, library, peer, trace

N = library("nsc.compat")
R, V = N.R, N.V


def test_the_labels_of_built_samples():
    def program(n):
        R = n.R
        model = build(n, [R.y(n.V.X) <= R.x(n.V.X)[2.0]])
        samples = [
            n.Sample(R.y(1)[0.5], [R.x(1)[1.0]]),
            n.Sample(R.y(2)[[0, 1]], [R.x(2)[[1.0, 2.0]]]),
        ]
        built = model.build_dataset(n.Dataset(samples))
        first, second = (sample._java_sample for sample in built._samples)
        name = str(first.query.neuron.name)
        return float(first.target.value), list(map(float, second.target.values)), name

    agree(program)
    built = build(N, [R.y <= R.x]).build_dataset(N.Dataset(N.Sample(R.y[0.5], R.x)))
    assert built.samples[0].java_sample.target.value == 0.5


def test_a_sample_without_a_query_has_neurons():
    def program(n):
        R, V = n.R, n.V
        model = build(n, [R.h(V.X)[1,] <= R.x(V.X)])
        built = model.build_dataset(n.Dataset([n.Sample(None, [R.x(1)[1.0], R.x(2)[3.0]])]))
        model.test(built)
        neurons = built[0].get_neurons(R.h(V.X), n.NeuronType.WeightedAtom)
        return sorted((neuron.substitutions["X"], neuron.value) for neuron in neurons)

    agree(program)


def test_a_sample_without_a_query_keeps_its_place_and_has_no_loss():
    model = N.Model()
    model += R.y <= R.x[2.0]
    samples = [N.Sample(query, [R.x[x]]) for query, x in [(None, 1), (R.y, 2), (None, 3), (R.y, 4)]]
    built = model.build().build_dataset(N.Dataset(samples))
    assert model.test(built) == [None, 4.0, None, 8.0]
    assert [sample.get_neurons(R.y)[0].value for sample in built] == [2.0, 4.0, 6.0, 8.0]
    with pytest.raises(DataError, match="without a query"):
        model.train(built)


def _stepped(n, calls):
    """The outputs under SGD on y = w with the loss y^2, and no `zero_grad`."""
    model = build(n, [n.R.y <= n.R.x[1.0]], torch=True)
    model.load_state_dict({"weights": {0: 1.0}})
    built = model.build_dataset(n.Dataset([n.Sample(n.R.y, [n.R.x])]))
    optimizer, outputs = torch.optim.SGD(model.tensor_parameters(), lr=0.1), []
    for _ in range(4):
        for _ in range(calls):
            output = model(built[0])
            (output**2).sum().backward()
        outputs.append(output.item())
        optimizer.step()
    return outputs


def test_a_torch_optimiser_needs_no_zero_grad():
    assert _stepped(N, 1) == pytest.approx([1, 0.8, 0.64, 0.512])
    assert _stepped(N, 2) == pytest.approx([1, 0.6, 0.36, 0.216])
    agree(lambda n: _stepped(n, 1), 1e-6)


@pytest.mark.parametrize(
    "offsets",
    [
        "y/0 0.5.",
        "y/0 1 .",
        "y/0 <0.5>.",
        "y/0 $b={1}.",
        "y/0 [offset=0.5].",
        "y/0 [offset=0.5]\nz/0 0.25",
        "y/0 [offset=$a]",
        "y/0 0.5\nunused/0 0.25",
        "y/0 0.5\nx/0 0.25",
        "unused/0 [offset=0.5]\ny/0 0.25",
    ],
)
@pytest.mark.filterwarnings("ignore:.*no rule gives (unused|x)/0")
def test_offsets_in_a_file(offsets, tmp_path):
    (file := tmp_path / "t.txt").write_text(f"$a=3.0 y :- 2.0 x.\n4.0 z :- x.\n{offsets}\n")

    def program(n):
        return trace(build(n, file=file), n.Dataset([n.Sample(n.R.y[1.0], [n.R.x[1.5]])]))

    agree(program)


def test_a_file_goes_on_after_a_spare_full_stop(tmp_path):
    (tmp_path / "u.txt").write_text("y/0 [1, 2].\n")
    (file := tmp_path / "t.txt").write_text(
        'import u.txt\n2 y :- x("a/0 1."). [transformation=relu].\nz/0 [offset=1].\n3 z :- y.'
    )
    model, copied = N.Model(model_file=file), N.Model()
    copied += model
    for each in model, copied:
        sample = N.Sample(R.z, [R.x(N.C("a/0 1."))[[1, -1]]])
        assert each.build().test(N.Dataset(sample)) == [[10.0, 7.0]]
        assert each.state_dict()["weights"] == {0: 2.0, 1: 3.0, 2: [1.0, 2.0]}


def test_loading_warns_of_an_offset_that_neuralogic_ignores(tmp_path):
    (file := tmp_path / "t.txt").write_text("y :- 2.0 x.\ny/0 [offset=1.0]")
    model = N.Model(model_file=file).build()
    with pytest.warns(nsc.NscWarning, match="ignores the offset of y/0"):
        model.load_state_dict({"weights": {0: 4.0}})
    assert model.test(N.Dataset(N.Sample(R.y, R.x))) == [5.0]


# Whether pruning changes y by default, and with `prune_only_identities`.
PRUNED = {
    "(R.y <= R.x) | [F.tanh]": (True, False),
    "(R.y[2.0] <= (R.x, R._z)) | [F.tanh]": (True, False),
    "(R.y <= R.x[2.0]) | [F.tanh]": (False, False),
    "(R.y <= (R.x, R.z)) | [F.tanh]": (False, False),
    "R.y <= (F.tanh(R.x)[2.0], R.z)": (True, False),
    "R.y <= -R.x * R.z": (True, False),
    "R.y <= R.x, R.y / 0 | [F.tanh]": (False, False),
    "R.y <= R.h, R.h <= R.x[2.0], R.h / 0 | [F.tanh]": (True, False),
    "R.y <= R.h, R.h[2.0] <= R.x, R.h / 0 | [F.tanh]": (False, False),
    "(R.y <= R.x[2.0]) | [Aggregation.COUNT]": (True, True),
    "(R.y <= R.x) | [Combination.COUNT]": (True, False),
    "(R.y <= R.v) | [F.slice(rows=(0, 1))]": (False, False),
}


def _pruned(n, code, **settings):
    model = build(n, eval(f"[{code}]", dict(vars(n))), **settings)
    return model, n.Dataset([n.Sample(n.R.y, [n.R.x[2.0], n.R.z[0.5], n.R.v[[1.0, 2.0]]])])


@pytest.mark.parametrize(("code", "changes"), PRUNED.items())
def test_the_first_load_warns_where_pruning_drops_a_function(code, changes):
    for only, is_changed in zip((False, True), changes, strict=True):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model, _ = _pruned(N, code, chain_pruning=True, prune_only_identities=only)
            model.load_state_dict(model.state_dict())
        assert sum("chain pruning drops" in str(each.message) for each in caught) == is_changed


def test_neuralogic_prunes_just_those():
    def output(code, **settings):
        model, dataset = _pruned(peer(), code, **settings)
        return model.test(dataset)

    for code, changes in PRUNED.items():
        found = [output(code, chain_pruning=True, prune_only_identities=o) for o in (False, True)]
        assert tuple(each != output(code) for each in found) == changes, code


# Whether pruning changes the module's outputs.
PRUNED_MODULES = {
    "GCNConv(2, 2, 'h', 'x', 'e')": True,
    "SGConv(2, 2, 'h', 'x', 'e')": True,
    "TAGConv(2, 2, 'h', 'x', 'e')": True,
    "APPNPConv('h', 'x', 'e', 2, 0.2)": True,
    "ResGatedGraphConv(2, 2, 'h', 'x', 'e')": True,
    "GRU(2, 2, 'h', 'x', 'h0', arity=0)": True,
    "LSTM(2, 2, 'h', 'x', 'h0', 'h0', arity=0)": True,
    "RNN(2, 2, 'h', 'x', 'h0', arity=0)": False,
    "SAGEConv(2, 2, 'h', 'x', 'e', F.tanh)": False,
    "GINConv(2, 2, 'h', 'x', 'e', F.tanh)": False,
    "MLP([2, 3, 2], 'h', 'x', F.tanh)": False,
}


@pytest.mark.parametrize(("call", "is_changed"), PRUNED_MODULES.items())
def test_a_module_warns_if_neuralogic_prunes_a_function_of_it(call, is_changed):
    def built(n, prunes):
        return build(n, [eval(call, dict(vars(n)))], chain_pruning=prunes)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        built(N, True)
    assert sum("in the module for h if" in str(each.message) for each in caught) == is_changed

    n = peer()
    facts = [n.R.x(i)[[0.5 * i, 1.0]] for i in (1, 2, 3)]
    facts += [n.R.h0[[0.1, 0.2]], *(n.R.e(j, i) for j, i in [(1, 2), (3, 2), (2, 1), (2, 3)])]
    dataset = n.Dataset([n.Sample(n.R.h(2), facts)])
    pruned, whole = (built(n, prunes).test(dataset)[0] for prunes in (True, False))
    assert (pruned != pytest.approx(whole)) == is_changed


def test_a_ground_cycle_has_a_value_only_in_neuralogic():
    def output(n):
        R, V = n.R, n.V
        model = build(n, [R.h(V.X) <= R.x(V.X), R.h(V.X) <= (R.h(V.Y), R.e(V.Y, V.X))])
        facts = [R.x(1)[1.0], R.x(2)[2.0], R.e(1, 2)[1.0], R.e(2, 1)[1.0]]
        return model.test(n.Dataset([n.Sample(R.h(1), facts)]))

    with pytest.raises(GroundingError, match="depends on itself"):
        output(N)
    assert output(peer()) == [5.0]  # h(2) counts the h(1) that is being computed as 0


def test_java_settings_that_change_nothing_are_kept():
    settings = N.Settings()
    settings["oneQueryPerExample"] = settings["chainPruning"] = False
    assert settings["oneQueryPerExample"] is settings.chain_pruning is False
    with pytest.raises(nsc.NscError, match="aggregateConflictingQueries=True"):
        settings["aggregateConflictingQueries"] = True


@pytest.mark.parametrize("kind", [InferenceEngine, EvaluationInferenceEngine])
def test_an_engine_has_its_facts_in_a_dataset(kind):
    template = N.Template()
    template += R.y(V.X) <= R.x(V.X)
    engine = kind(template)
    engine.dataset[0].example = [R.x(1)[0.5]]
    (answer,) = engine.q(R.y(V.X))
    assert (answer if kind is InferenceEngine else answer[1])[V.X] == "1"
