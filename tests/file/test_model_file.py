import json
import os
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import nsc
from nsc import C, Dataset, F, NscError, NscWarning, R, Sample, Template, V
from nsc.errors import LimitError, ModelFileError
from nsc.model.container import FileFormat
from nsc.model.file import MODEL
from nsc.modules import GRU, HONU, Embedding, Standardize

HERE = Path(__file__).parent


def customers(seed=0, **options):
    template = Template()
    template += Standardize(10.0, 4.0, "scaled", "x", arity=2)
    template += GRU(1, 3, "h", "scaled", final="history", bias=True)
    template += Embedding(["web", "Shop", "007"], 3, "channel_vector", "channel")
    template += R.state(V.X) <= (R.history(V.X)["own":2, 3], R.channel_vector(V.X)[2, 3].fixed())
    template += R.state(V.X) <= (R.history(V.Y)[2, 3], R._link(V.X, V.Y))
    template += HONU(2, 2, "plan", "state", out_features=3, weight_init_mode="xavier")
    return nsc.compile(template, seed=seed, **options)


def customer_data(ids=("a", "b", "c"), channels=("web", "Shop", "007")):
    events = {"id": [ids[0], *ids, ids[1]], "amount": [3.0, 9.0, 14.5, 11.0, 20.0]}
    table = {"id": list(ids), "via": list(channels), "plan": ["small", "none", "größer"]}
    data = Dataset().add_sequence("x", events, key="id", values="amount")
    data.add_facts("channel", table, terms=["id", "via"])
    data.add_facts("link", {"from": [ids[2]], "to": [ids[0]]}, terms=["from", "to"])
    return data.add_queries("plan", table, terms="id", target="plan")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def small(path):
    nsc.compile(Template.parse("y :- $w={2,3} x."), seed=0).save(path)
    return path


def rewrite(path, changes=(), contents=()):
    """As a program that writes the format well, but other things in it."""
    found, tensors = MODEL.read(path)
    for key, value in dict(changes).items():
        text = isinstance(value, str)
        tensors[key] = torch.tensor(list(value.encode()), dtype=torch.uint8) if text else value
    MODEL.write(path, found | dict(contents), {k: t for k, t in tensors.items() if t is not None})


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_everything_comes_back(path, dtype):
    model = customers(dtype=dtype)
    expected = model.predict(customer_data())
    model.save(path)
    loaded = nsc.load(str(path))
    assert loaded.template == model.template and list(loaded.weights) == list(model.weights)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert loaded.classes == {"plan": ("größer", "none", "small")}
    assert loaded.predict(customer_data()).to_dict() == expected.to_dict()
    assert all(weight.requires_grad for weight in loaded.parameters()) and loaded.training


@pytest.mark.parametrize("version", [1, 2])
def test_every_format_stays_readable(version):
    """Never write these files or their values again: every release must open them."""
    recorded = json.loads((HERE / f"format-{version}.json").read_text())
    for backend in ("auto", "torch"):
        model = nsc.load(HERE / f"format-{version}.safetensors", backend=backend)
        found = model.predict(customer_data())
        np.testing.assert_allclose(found.tolist(), recorded["values"], atol=1e-9)
        assert found.labels == recorded["labels"]


def test_format_2_has_the_columns():
    model, data = nsc.load(HERE / "format-2.safetensors"), customer_data()
    data.add_sequence("x", {"id": ["d"], "price": [1.0]}, key="id", values="price")
    with pytest.warns(NscWarning, match=r"from \['price'\].*from \['amount'\]"):
        model.predict(data)


def test_new_entities_work_after_a_reload_and_a_new_category_is_named(path):
    model = customers()
    expected = model.predict(customer_data()).tolist()
    model.save(path)
    loaded = nsc.load(path)
    assert loaded.predict(customer_data(ids=("a", "b", "new"))).tolist() == expected
    with pytest.raises(NscError, match=r"(?s)channel.*phone|phone.*channel"):
        loaded.predict(customer_data(channels=("web", "phone", "web")))


def test_weights_go_by_name_and_not_by_position(path):
    rules = ["y :- {2,2} a.", "y :- {2,2} b.", "{2} e(1).", "{2} e(2).", "y :- e(1)."]
    model = nsc.compile(Template.parse("\n".join(rules)))
    model.save(path)
    rewrite(path, {"template": "\n".join(reversed(rules))})
    data = Dataset(Sample([R.y], [R.a[[1, 2]], R.b[[3, 5]]]))
    expected = model.predict(data).tolist()
    np.testing.assert_allclose(nsc.load(path).predict(data).tolist(), expected, rtol=1e-5)


def test_a_table_of_embeddings_is_one_tensor(path):
    model = nsc.compile(Template([R.e(n)[4,] for n in range(500)]))
    model.save(path)
    assert sorted(safetensors.torch.load_file(path)) == ["contents", "table/0", "template"]
    torch.testing.assert_close(nsc.load(path).state_dict(), model.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("name", ["contents", "__metadata__", "a.b/c", '"\n\\', "é\ud800"])
def test_any_name_stays_text(path, name):
    model = nsc.compile(Template([R.e(C(name))[name:2,], R.f(C(name))[3,]])).eval()
    model.save(path)
    loaded = nsc.load(path)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert loaded.template == model.template and not loaded.training


def test_a_template_without_entries(path):
    nsc.compile(Template()).save(path)
    assert len(nsc.load(path).template) == 0


def test_a_fixed_weight_is_saved_as_it_was_compiled(path):
    given = torch.tensor([2.0, 3.0])
    offset = nsc.Metadata(offset=nsc.Weight.of(given, fixed=True))
    rule = (R.y <= (R.a, R.one[given].fixed())) | offset
    model = nsc.compile(Template([R.a[given].fixed(), R.one[1].fixed(), rule, R.y / 0 | offset]))
    given += 1
    model.save(path)
    data = Dataset(Sample([R.y], []))
    assert nsc.load(path).predict(data).tolist() == model.predict(data).tolist() == [[8, 12]]


def test_loading_neither_warns_again_nor_draws_random_numbers(path):
    with pytest.warns(NscWarning):
        model = nsc.compile(Template.parse("h(X,Z) :- {2,2} f(X). h(X,X) :- f(X), *edge(X)."))
    model.ground(Dataset(Sample([R.h(1, 1)], [R.f(1)[[1, 2]], R.edge(1)])))
    model.save(path)
    before = torch.get_rng_state(), np.random.get_state()[1].tolist(), random.getstate()
    loaded = nsc.load(path)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert (np.random.get_state()[1].tolist(), random.getstate()) == before[1:]
    assert len(loaded.ground(Dataset(Sample([R.h(1, 1)], [R.f(1)[[1, 2]]])))) == 1


def layers(width=3, tied=True):
    first, second = torch.nn.Linear(3, width), torch.nn.Linear(3, width)
    first.weight = torch.nn.Parameter(torch.randn(3, width).T)  # not contiguous
    second.weight = first.weight if tied else second.weight
    return [first, torch.nn.Sequential(second, torch.nn.BatchNorm1d(width))]


def with_layers(modules):
    first, second = (F.module(module) for module in modules)
    return nsc.compile(Template((R.y(V.X) <= first(R.x(V.X))) | [second]))


def test_torch_modules_come_from_the_caller_and_get_their_state(path):
    model = with_layers(layers())
    data = Dataset(Sample([R.y(1), R.y(2)], [R.x(1)[[1, 2, 3]], R.x(2)[[0, 5, 1]]]))
    model(model.ground(data))  # which moves the running mean
    model.save(path)
    loaded = nsc.load(path, modules=(given := layers()))
    assert loaded.predict(data).tolist() == model.predict(data).tolist()
    assert given[1][1].num_batches_tracked == 1 and loaded.template.modules == given


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        (None, r"(?s)module\(0\) was not given.*modules="),
        (layers(4), r"'module/0/weight' is \[3, 3\] in the file, not \[4, 3\]"),
        ([torch.nn.Linear(3, 3), torch.nn.Tanh()], "has no place"),
        (layers(), "is tied to 'module/0/weight'"),
    ],
)
def test_modules_that_do_not_fit_are_refused_and_left_alone(path, modules, message):
    with_layers(layers(tied=False)).save(path)
    before = modules and modules[0].weight.clone()
    with pytest.raises(ModelFileError, match=message):
        nsc.load(path, modules=modules)
    assert modules is None or torch.equal(modules[0].weight, before)


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(small, monkeypatch, step, failure):
    def fail(*_):
        raise failure

    before = small.read_bytes()
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(ModelFileError if isinstance(failure, OSError) else KeyboardInterrupt):
        customers().save(small)
    assert small.read_bytes() == before and os.listdir(small.parent) == [small.name]


KILLED_WHILE_SAVING = """
import sys
from nsc.model.drafts import replacing
with replacing(sys.argv[1]) as file:
    print("writing", flush=True)
    sys.stdin.read()
"""


def test_a_save_clears_what_a_killed_one_left_but_not_what_a_living_one_writes(small):
    (other := small.with_name(".nsc-notes.tmp")).write_text("not a draft")
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, small.with_name("epoch-1")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as saver:
        assert saver.stdout.readline().strip() == b"writing"
        nsc.load(small).save(small)
        assert len(os.listdir(small.parent)) == 3
        saver.kill()
    nsc.load(small).save(small)
    assert set(small.parent.iterdir()) == {small, other}


def test_threads_save_into_one_folder(small):
    model, paths = nsc.load(small), [small.with_name(str(n % 3)) for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.save, paths))
    assert set(small.parent.iterdir()) == {small, *paths}


def test_what_a_file_cannot_hold_is_named(path):
    model = nsc.compile(Template.parse("y :- {2,3} x."))
    model.temperature = torch.nn.Parameter(torch.ones(()))
    with pytest.warns(NscWarning, match="temperature"):
        model.save(path)
    with pytest.raises(ModelFileError, match="meta"):
        model.to("meta").save(path)
    with pytest.raises(ModelFileError, match="lazy"):
        with_layers([torch.nn.LazyLinear(2), torch.nn.Tanh()]).save(path)
    odd = with_layers(given := layers())
    given[0].register_buffer("phase", torch.ones(2, dtype=torch.complex128))
    with pytest.raises(ModelFileError, match="complex128"):
        odd.save(path)


def test_saving_keeps_a_link_and_the_permissions(small):
    small.chmod(0o640)
    (link := small.with_name("latest")).symlink_to(small)
    customers().save(link)
    assert link.is_symlink() and small.stat().st_mode & 0o777 == 0o640
    assert "own" in nsc.load(small).weights


def test_paths_that_will_not_do(tmp_path):
    model = nsc.compile(Template())
    for path in (tmp_path, tmp_path / "absent" / "model"):
        with pytest.raises(ModelFileError, match="cannot write"):
            model.save(path)
        with pytest.raises(ModelFileError, match="cannot read"):
            nsc.load(path)
    for call in (model.save, nsc.load):
        with pytest.raises(ValueError, match="path of a file"):
            call(3)


def test_a_file_cut_anywhere_is_refused(small):
    whole = small.read_bytes()
    for length in [*range(10), *range(10, len(whole), 7), len(whole) - 1]:
        small.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match="truncated"):
            nsc.load(small)


def test_no_changed_byte_gives_another_model(small):
    whole, expected = small.read_bytes(), nsc.load(small)
    for position in range(0, len(whole), 3):
        small.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        with pytest.raises(ModelFileError, match=small.name):
            nsc.load(small)
    small.write_bytes(whole)
    assert nsc.load(small).template == expected.template


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_text("y :- x."), "of another kind"),
        (lambda path: path.write_bytes(pickle.dumps({"w": 1})), "of another kind"),
        (lambda path: torch.save({"w": torch.ones(1)}, path), "of another kind"),
        (lambda path: safetensors.torch.save_file({"w": torch.ones(1)}, path), "did not write"),
        (lambda path: FileFormat("nsc model", 3).write(path, {}, {}), r"(?s)'3', newer.*upgrade"),
        (lambda path: MODEL.write(path, [], {}), "damaged"),
    ],
)
def test_a_foreign_or_newer_file(path, write, message):
    write(path)
    with pytest.raises(ModelFileError, match=message):
        nsc.load(path)


@pytest.mark.parametrize(
    ("changes", "contents", "message"),
    [
        ({"template": "y :- $w={2,4} x."}, {}, r"'weight/w' is \[2, 3\] in the file, not \[2, 4\]"),
        ({"template": "y :- $w={15000,15000} x."}, {}, "weight/w"),
        ({"weight/w": None}, {}, "'weight/w' is not in the file"),
        ({"weight/v": torch.ones(1)}, {}, "'weight/v' is in the file, but has no place"),
        ({"template": "y :- "}, {}, "template in .* cannot be read"),
        ({}, {"dtype": "load"}, "damaged"),
        ({}, {"tables": [["w"]]}, "damaged"),
        ({}, {"classes": 3}, "damaged"),
    ],
)
def test_parts_that_disagree(small, changes, contents, message):
    rewrite(small, changes, contents)
    with pytest.raises(ModelFileError, match=message):
        nsc.load(small)


def test_no_other_file_is_read(small, monkeypatch):
    monkeypatch.chdir(small.parent)
    Path("other.txt").write_text("y :- $w={2,3} x.")
    rewrite(small, {"template": "import other.txt\n"})
    with pytest.raises(ModelFileError, match="import"):
        nsc.load(small)


def test_limits_hold_in_loading_and_afterwards(small):
    with pytest.raises(LimitError, match="6 elements"):
        nsc.load(small, limits=nsc.Limits(weight_size=5))
    customers().save(small)
    with pytest.raises(LimitError):
        nsc.load(small, limits=nsc.Limits(groundings=2)).predict(customer_data())
