"""Grounding and batches cost what the queries need. Sizes show it, and a cap on memory."""

import subprocess
import sys

import numpy as np
import pytest
from torch.testing import assert_close

from nsc import Dataset, Limits, R, V
from nsc.errors import LimitError
from nsc.modules import GRU
from tests.core.support import model_of


def test_link_prediction_grounds_its_queries_and_not_the_cross_product():
    entities, relations = [R.e(n)[4,] for n in range(1000)], [R.r(n)[4,] for n in range(50)]
    rules = [
        R.p(V.X, V.R, V.Y) <= R.e(V.X) * R.r(V.R) * R.e(V.Y),
        R.q(V.X, V.R, V.Y) <= R.p(V.Y, V.R, V.X),
    ]
    model = model_of([*entities, *relations, *rules])
    triples = np.random.default_rng(0).integers(0, [1000, 50, 1000], (500, 3))
    data = Dataset().add_queries("q", triples, terms=[0, 1, 2])
    e, r = model.parameters()
    expected = e[triples[:, 0]] * r[triples[:, 1]] * e[triples[:, 2]]
    assert_close(model(model.ground(data, limits=Limits(groundings=1000))), expected)


def test_template_facts_are_not_copied_for_each_sample():
    model = model_of([*(R.e(n)[2,] for n in range(1000)), R.y <= (R.e(V.W), R._word(V.W))])
    table = {"s": np.arange(1000), "w": np.arange(1000)[::-1]}
    data = (
        Dataset()
        .add_facts("word", table, terms="w", sample="s")
        .add_queries("y", table, sample="s")
    )
    assert_close(
        model(model.ground(data, limits=Limits(groundings=1000))), next(model.parameters()).flip(0)
    )


def test_a_batch_from_one_large_sample_holds_only_what_it_reaches():
    count, keys = 2000, np.arange(2000)
    data = Dataset().add_sequence(
        "x",
        {"k": keys.repeat(5), "v": np.arange(5.0 * count)[:, None] / count},
        key="k",
        values="v",
    )
    data.add_facts("link", {"a": keys, "b": (keys + 1) % count}, terms=["a", "b"])
    friends = R.y(V.X) <= (R.last(V.Y)[1, 3], R._link(V.X, V.Y))
    model = model_of([GRU(1, 3, "h", "x", final="last"), R.y(V.X) <= R.last(V.X)[1, 3], friends])
    ground = model.ground(data.add_queries("y", {"k": keys}, terms="k"))
    batch = ground[[10, 500]].whole
    assert max(batch.frame.sizes) == 4 * 5
    assert_close(model(batch), model(ground)[[10, 500]])


REFUSALS = {
    "groundings": """
data = nsc.Dataset().add_facts("f", {"n": numpy.arange(100_000)}, terms="n")
data.add_queries("h", {"n": [0]}, terms="n")
nsc.compile(nsc.Template.parse("h(X) :- f(X), f(Y), f(Z).")).ground(data)""",
    "closure": """
nodes = numpy.arange(20_000)
data = nsc.Dataset().add_facts("e", {"a": nodes, "b": nodes + 1}, terms=["a", "b"])
data.add_queries("far", {"n": nodes}, terms="n")
rules = "r(X, Y) :- *e(X, Y). r(X, Z) :- *r(X, Y), *e(Y, Z). far(X) :- r(X, Y)."
nsc.compile(nsc.Template.parse(rules)).ground(data)""",
    "weight": 'nsc.compile(nsc.Template.parse("h :- {100000,100000} f."))',
    "value": """
template = nsc.Template.parse("h :- f, f, f, f, f. [combination=crosssum]")
model = nsc.compile(template)
model(model.ground(nsc.Dataset([nsc.Sample(nsc.R.h, [nsc.R.f[[1.0] * 1000]])])))""",
    "monomials": 'nsc.modules.HONU(200, 4, "y", "x")()',
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is set through /proc")
def test_work_past_a_limit_is_refused_before_the_memory_is_taken():
    script = f"""
import resource, warnings, numpy, nsc, nsc.modules
warnings.simplefilter("ignore")
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))
for name, code in {REFUSALS!r}.items():
    try:
        exec(code)
    except nsc.NscError as error:
        print(name, "limit" in str(error) and not isinstance(error.__context__, MemoryError))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"{name} True" for name in REFUSALS], done.stderr


@pytest.mark.filterwarnings("ignore:.*nothing connects")
def test_a_limit_on_memory_names_the_rule():
    model = model_of("h(X) :- f(X), f(Y).")
    data = Dataset().add_facts("f", {"n": np.arange(2000)}, terms="n")
    data.add_queries("h", {"n": np.arange(2000)}, terms="n")
    with pytest.raises(LimitError, match=r"h\(X\) :- f\(X\), f\(Y\).* 4,000,000 .* MB more"):
        model.ground(data, limits=Limits(memory=1))
