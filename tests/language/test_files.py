import pytest

from nsc import C, R, Template
from nsc.errors import LimitError, NscError, NscWarning, ParseError
from nsc.limits import Limits


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_files_as_editors_save_them(tmp_path, encoding, mark, line_end):
    path = tmp_path / "a.rules"
    path.write_bytes(f'{mark}% naïve{line_end}h\u00a0:- a("Žofie").{line_end}'.encode(encoding))
    (rule,) = Template.from_file(path)
    assert rule == (R.h <= R.a(C("Žofie")))
    assert str(rule.span) == f"{path}:2:1"


@pytest.mark.parametrize(
    ("content", "message"),
    [('a.\nb("é").'.encode("latin-1"), ":2:4: this is not UTF-8"), (b"PK\x03\0", "not a text")],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(ParseError, match=message):
        Template.from_file(tmp_path / "a")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["", "a.", "a.\nb.\n", "%%%%%%%%\n% é→∑\na.\n"])
@pytest.mark.filterwarnings("ignore:.* is empty")
def test_short_files_and_symbols_keep_their_encoding(tmp_path, text, encoding):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert list(Template.from_file(tmp_path / "a")) == list(Template.parse(text))


def test_missing_files_are_named(tmp_path):
    for path in tmp_path / "absent", tmp_path:
        with pytest.raises(NscError, match=f"cannot read {path}"):
            Template.from_file(path)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


def test_imports_stand_in_place_and_start_from_their_file(tmp_path):
    files = {
        "main": 'a.\nimport sub/b.txt, "c d.txt" % comment\nh/0 [offset=$w]',
        "sub/b.txt": "$w=2 b.\nimport ../e.txt",
        "c d.txt": "c.",
        "e.txt": "e.",
    }
    template = Template.from_file(write(tmp_path, files))
    assert template == Template.parse("a. $w=2 b. e. c. h/0 $w=2")
    assert template[3].span.file == str(tmp_path / "c d.txt")


def test_text_imports_from_the_working_directory_unless_forbidden(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"a.txt": "a."}).parent)
    assert list(Template.parse("import ./a.txt")) == [R.a]
    with pytest.raises(ParseError, match="may not import"):
        Template.parse("import a.txt", imports=False)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": "import b", "b": "import c", "c": "import b"}, r"c:1:8: .*cycle: \S*b -> \S*c -> "),
        ({"a": "import b"}, "a:1:8: cannot import"),
        ({"a": "import b", "b": "\nh :- ."}, "b:2:6: "),
    ],
)
def test_bad_imports(tmp_path, files, message):
    with pytest.raises(ParseError, match=message):
        Template.from_file(write(tmp_path, files))


def test_import_depth_is_limited(tmp_path):
    path = write(tmp_path, {f"f{n}": f"import f{n + 1}" for n in range(3)} | {"f3": "a."})
    assert len(Template.from_file(path, limits=Limits(import_depth=3))) == 1
    with pytest.raises(LimitError, match="import_depth"):
        Template.from_file(path, limits=Limits(import_depth=2))


def test_imports_that_double_at_every_level_are_stopped(tmp_path):
    files = {f"f{n}": f"import f{n + 1}, f{n + 1}" for n in range(30)} | {"f30": "a."}
    with pytest.raises(LimitError, match="imported again"):
        Template.from_file(write(tmp_path, files))


def test_an_empty_file_of_rules_is_pointed_out(tmp_path):
    (tmp_path / "rules.txt").write_text("\n")
    with pytest.warns(NscWarning, match=r"rules\.txt is empty"):
        assert len(Template.from_file(tmp_path / "rules.txt")) == 0
