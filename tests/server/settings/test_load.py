import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib._protocol.errors import StartupError
from toolcrib_server.settings.load import load_settings
from toolcrib_server.settings.model import Address
from toolcrib_worker._settings.document import read_document

CLEAN = """\
toolkits:
  - toolkit: postgres
    config: {password: no, day: 2024-01-02, code: 0123, price: 1.10}
limits:
  max_workers: 7
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        file = tmp_path / "toolcrib.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(file, flags)[0]

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(": 7", ': "7"'),
        CLEAN.replace("limits", "Limits").replace("max_workers", "MAX-WORKERS"),
        "---\n" + CLEAN + "plugins:\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved) == load(CLEAN)


def test_words_that_old_yaml_would_convert_stay_text(load):
    config = load(CLEAN).toolkits[0].config
    assert list(map(repr, config.values())) == ["'no'", "'2024-01-02'", "'0123'", "1.10"]


def test_variables_are_expanded_as_text_and_never_parsed(load, monkeypatch):
    monkeypatch.setenv("DSN", "a: [b\n${c}")
    text = 'toolkits: [{toolkit: x, config: {a: "${DSN}", b: "${UNSET:-5}", c: "$${DSN}"}}]'
    assert load(text).toolkits[0].config == {"a": "a: [b\n${c}", "b": "5", "c": "${DSN}"}


BOMB = "a: &a [x,x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{new}: &{new} [{','.join(['*' + old] * 10)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limits:\n  max_workers: many\n", "line 2: limits.max_workers: should be a valid integer"),
        ("\n\nlimts: {}\n", 'line 3: limts: is not expected. Did you mean "limits"?'),
        ("toolkits:\n  - toolkit: a\n  - name: b\n", r"line 3: toolkits\[1\].toolkit: is required"),
        ("plugins:\n\t- path: x\n", "line 2: a tab is used to indent"),
        ("```yaml\nhttp: off\n```\n", "line 1: it is a Markdown fence"),
        ("store:\xa0hunter2\nhttp: off\n", "line 1: it has a no-break space"),
        ("roles:\n  a:\n  \xa0\xa0b: {}\n", "line 3: it has a no-break space"),
        ('store: "hunter2\nhttp: off\n', "line 3: .* starts on line 1"),
        ("store: *hunter2\n", "line 1: .* Put it in quotes"),
        ("store: !hunter2\n", "line 1: tags are not read"),
        ("http: off\nhttp: off\n", 'line 2: "http" is given twice'),
        ("\nstore: ${UNSET}\n", "line 2: the environment variable UNSET is not set"),
        ("listen: somewhere\n", "line 1: listen: must be HOST:PORT"),
        ("- a\n", "line 1: it must hold"),
        (b"store: \xff\xfe\xfd", "Save it as UTF-8"),
        (BOMB, "aliases expand to more than 2 MiB"),
        ("a: &a [*a]", "no complete anchor"),
        ("a: " + "[" * 1000, "100 levels"),
        ("#" * 2**20 + "\n", "larger than 1 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_file_names_itself_its_line_and_the_cause(load, text, message):
    with pytest.raises(StartupError, match=message) as caught:
        load(text)
    assert "toolcrib.yaml" in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_flags_win_and_are_checked(load):
    assert load("listen: 1\n", listen="[::1]:2", http=None).listen == "[::1]:2"
    with pytest.raises(StartupError, match="--http: must be HOST:PORT"):
        load("", http="99999")


plain_text = st.text(st.characters(min_codepoint=32, max_codepoint=0x2000, exclude_characters="$"))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | plain_text,
    lambda inner: st.lists(inner) | st.dictionaries(plain_text, inner),
    max_leaves=10,
)


@given(values)
def test_json_reads_as_itself(tmp_path_factory, value):
    file = tmp_path_factory.getbasetemp() / "value.yaml"
    file.write_text(json.dumps(value))
    assert read_document(file).value == value


@given(st.text("ab:-[]{}&*!|>'\"%@#,?<$ \n\t01"))
def test_any_text_is_read_or_refused_clearly(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "any.yaml"
    file.write_text(text)
    try:
        assert load_settings(file, {})[0].limits.max_workers == 256
    except StartupError as error:
        assert str(error).startswith(str(file))


@given(st.ip_addresses(), st.integers(0, 65535))
def test_an_address_survives_being_written(host, port):
    assert Address.parse(str(Address(str(host), port))) == (str(host), port)


@pytest.mark.parametrize("name", ["toolcrib.yaml", "toolcrib.yml", "Toolcrib.YML"])
def test_the_default_file_is_read_under_each_spelling(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(CLEAN)
    assert load_settings(None, {})[0].limits.max_workers == 7


def test_two_default_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("toolcrib.yaml", "toolcrib.yml"):
        (tmp_path / name).write_text(CLEAN)
    with pytest.raises(StartupError, match="Remove one"):
        load_settings(None, {})
