"""Programs as they were written for 0.7 and 0.8, checked against torch and by hand. No Java."""

import math
import subprocess
import sys

import pytest
import torch
from sklearn.model_selection import train_test_split

import nsc
import nsc.compat.nn.functional as F
from nsc.compat import manual_seed
from nsc.compat.core import (
    Aggregation,
    Combination,
    Metadata,
    R,
    Settings,
    Template,
    Transformation,
    V,
)
from nsc.compat.core.constructs.relation import BaseRelation, WeightedRelation
from nsc.compat.core.constructs.rule import Rule
from nsc.compat.dataset import Dataset, Sample
from nsc.compat.inference import EvaluationInferenceEngine, InferenceEngine
from nsc.compat.nn import get_evaluator
from nsc.compat.nn.init import Uniform
from nsc.compat.nn.loss import CrossEntropy
from nsc.compat.nn.module import GRU, Linear, SumPooling
from nsc.compat.nn.module.general.rnn import RNNCell
from nsc.compat.nn.module.module import Module
from nsc.compat.optim import SGD, Adam
from tests.compat.harness import assert_same, column


class Doubler(Template):
    def __init__(self, factor=2.0):
        super().__init__()
        self.add_rules([R.y(V.X) <= R.x(V.X)[factor]])


def two_examples():
    return Dataset([[R.x(1)[1.0]], [R.x(1)[2.0]]], [R.y(1)[1.0], R.y(1)[0.0]])


def test_a_call_trains_until_test_is_called():
    model = Doubler().build(Settings(optimizer=SGD(0.1)))
    built = model.build_dataset(two_examples())
    # The weight goes 2, 1.8, 0.36, 0.488.
    assert_same(model(built), ([[1.0, 2.0, 1.0], [0.0, 3.6, 12.96]], 2))
    assert_same(model(built.samples[0]), ([1.0, 0.36, 0.4096], 1))
    model.test()
    assert_same([model(built), model(built[1])], [[0.488, 0.976], 0.976])
    assert model(built.samples, train=True, epochs=2)[1] == 2
    assert model(built, train=False) != [0.488, 0.976]


def test_the_evaluator():
    evaluator = get_evaluator(Doubler(), Settings(optimizer=SGD(), learning_rate=0.1, epochs=2))
    epochs = evaluator.train(two_examples())
    assert evaluator.state_dict() == {"weights": {0: 2.0}, "weight_names": {0: "w0"}}
    assert_same(list(epochs), [(13.96, 2), (1.362176, 2)])
    assert_same(evaluator.train(two_examples(), generator=False), (1.13096805646336, 2))
    assert_same(list(evaluator.test(two_examples())), [0.04889856, 0.09779712])
    assert_same(evaluator.test(two_examples(), generator=False), [0.04889856, 0.09779712])


def test_a_template_stays_open_and_its_models_are_independent():
    template = Doubler()
    first, second = (template.build(Settings(optimizer=SGD())) for _ in range(2))
    first.train(two_examples())
    template += R.y(V.X) <= R.x(V.X)[10.0]
    assert second.test(two_examples()) == template.test(two_examples()) == [2.0, 4.0]
    assert template.build(Settings()).test(two_examples()) == [12.0, 24.0]


def test_xor_is_learned_with_the_old_defaults_and_a_seed_repeats_it():
    def run():
        manual_seed(1)
        template, dataset = Template(), Dataset()
        template.add_rule(R.xor[1, 8] <= R.xy[8, 2])
        dataset.add_examples([R.xor[a ^ b] <= R.xy[[a, b]] for a in (0, 1) for b in (0, 1)])
        tanh = {"rule_transformation": Transformation.TANH, "relation_transformation": F.tanh}
        settings = Settings(optimizer=Adam(0.05), epochs=100, initializer=Uniform(), **tanh)
        evaluator = get_evaluator(template, settings)
        evaluator.train(dataset, generator=False)
        return evaluator.test(dataset, generator=False)

    outputs = run()
    assert [round(output) for output in outputs] == [0, 1, 1, 0]
    assert outputs == run()


def test_default_functions_fill_only_what_the_users_rules_leave_open():
    template = Template()
    template += [R.a <= R.x(V.X), (R.b <= R.x(V.X)) | [F.identity, F.max], R.b / 0 | [F.exp]]
    template += SumPooling("c", "x")
    dataset = Dataset([Sample([R.a, R.b, R.c], [R.x(1)[1.0], R.x(2)[2.0]])])
    assert_same(template.build(Settings()).test(dataset), [1.5, math.exp(2), 3.0])
    settings = Settings(rule_transformation=F.tanh, rule_aggregation=Aggregation.SUM)
    settings.relation_transformation = Transformation.REVERSE
    expected = [1 - math.tanh(1) - math.tanh(2), math.exp(2), 3.0]
    assert_same(template.build(settings).test(dataset), expected)


def test_a_default_tanh_is_not_taken_for_a_probability():
    settings = Settings(relation_transformation=F.tanh, error_function=CrossEntropy(False))
    output = Doubler(-2.0).build(settings).test(two_examples())[0]
    assert output == pytest.approx(1 / (1 + math.exp(math.tanh(2))))


def test_split_samples_train_in_list_order_without_grounding_again(monkeypatch):
    model = Doubler().build(Settings(optimizer=SGD(0.01)))
    dataset = Dataset([Sample(R.y(1)[float(i)], [R.x(1)[i / 4]]) for i in range(8)])
    train, test = train_test_split(model.build_dataset(dataset).samples, random_state=0)
    monkeypatch.setattr("nsc.model.core.Core.ground", None)
    weight, expected = 2.0, []
    for target in (sample.target for sample in train):
        output = weight * target / 4
        expected.append([target, output, (output - target) ** 2])
        weight -= 0.01 * 2 * (output - target) * target / 4
    assert_same(model(train, train=True), (expected, 6))
    assert_same(model(test, train=False), [weight * sample.target / 4 for sample in test])


def test_alldiff_with_an_ellipsis():
    template = Template()
    template += R.sibling(V.X, V.Y) <= (
        R.parent(V.P, V.X),
        R.parent(V.P, V.Y),
        R.special.alldiff(...),
    )
    engine = InferenceEngine(template)
    engine.set_knowledge([R.parent("p", "a"), R.parent("p", "b")])
    assert engine.q(R.sibling(V.X, V.Y)) == [{"X": "a", "Y": "b"}, {"X": "b", "Y": "a"}]
    assert engine.q(R.sibling("a", "b")) and not engine.q(R.sibling("a", "a"))
    assert engine.q(R.sibling(V.X, V.X)) == engine.query(R.sibling(V.X, V.Y), []) == {}
    assert list(engine.get_queries()) == [R.sibling("a", "b"), R.sibling("b", "a")]


def test_inference_follows_cycles_and_evaluation_gives_values():
    template = Template()
    template += R.way(V.X, V.Y) <= R.road(V.X, V.Y)
    template += R.way(V.X, V.Z) <= (R.road(V.X, V.Y), R.way(V.Y, V.Z))
    roads = [R.road("a", "b")[1.0], R.road("b", "c")[2.0]]
    answers = EvaluationInferenceEngine(template).q(R.way("a", V.Z), roads)
    assert list(answers) == [(1.0, {"Z": "b"}), (3.0, {"Z": "c"})]
    assert len(InferenceEngine(template).q(R.way(V.X, V.X), [*roads, R.road("c", "a")])) == 3


class Elman(Module):
    """In the manner of 0.7, which named every identity."""

    def __call__(self):
        start = (R.get("h")(["X0", 0]) <= R.h0(f"X{i}" for i in range(1))) | [F.identity]
        cell = RNNCell(3, 2, "h", "x", "h", Transformation.TANH, 1)
        return [start, start.head.predicate | Metadata(None, Transformation.IDENTITY), *cell()]


@pytest.mark.parametrize("kind", ["RNN", "GRU"])
def test_recurrent_weights_by_number_equal_torchs(kind):
    torch.manual_seed(0)
    oracle = getattr(torch.nn, kind)(3, 2, bias=False, dtype=torch.float64)
    x, h = oracle.weight_ih_l0.split(2), oracle.weight_hh_l0.split(2)
    weights = [x[0], h[0]] if kind == "RNN" else [x[0], h[0], x[1], h[1], h[2], x[2]]
    template = Template()
    template.add_module(Elman() if kind == "RNN" else GRU(3, 2, "h", "x", "h0", next_name="_n"))
    template += Linear(2, 2, "y", "h", arity=2)
    defaults = {"rule_transformation": F.sigmoid, "relation_transformation": F.tanh}
    model = template.build(Settings(chain_pruning=False, **defaults))
    model.load_state_dict({"weights": dict(enumerate([*weights, torch.eye(2)]))})
    steps = [column(step) for step in range(4)]
    facts = [R.h0(0)[[0, 0]], *(R.x(0, t)[step] for t, step in enumerate(steps, 1))]
    outputs = model.test(Dataset([Sample(R.y(0, t), facts) for t in range(1, 5)]))
    assert_same(outputs, oracle(torch.tensor(steps, dtype=torch.float64))[0].tolist())


def test_old_spellings_of_rules_and_settings():
    settings = Metadata(duplicit_grounding=True, activation=F.relu) + Metadata(aggregation=F.sum)
    rule = Rule(R.y, [R.x(V.X), R._e(V.X, V.Y)]) | settings | [F.elproduct_comb]
    expected = nsc.Metadata(
        transformation=Transformation.RELU,
        combination=Combination.ELPRODUCT,
        aggregation=Aggregation.SUM,
        duplicate_grounding=True,
    )
    assert rule == (R.y <= (R.x(V.X), R._e(V.X, V.Y))) | expected
    assert Transformation.SLICE(rows=(0.0, 4 / 2)) == Transformation.SLICE(rows=(0, 2))
    assert isinstance(rule, Rule) and isinstance(R.x, BaseRelation)
    assert isinstance(R.x[2], WeightedRelation) and not isinstance(R.x, WeightedRelation)


def test_a_deep_import_comes_first_and_starts_no_jvm():
    program = (
        "from nsc.compat.optim.lr_scheduler import GeometricLR\n"
        "from nsc.compat.nn.module.gnn.gcn import GCNConv\n"
        "import sys, nsc.compat as neuralogic\n"
        "neuralogic.set_max_memory_size(64); neuralogic.set_jvm_options(['-Xms9g'])\n"
        "neuralogic.initialize(debug_mode=True, jar_path='none')\n"
        "neuralogic.logging.clear_handlers()\n"
        "assert neuralogic.core.template.Template and neuralogic.is_initialized()\n"
        "assert not {'jpype', 'neuralogic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
