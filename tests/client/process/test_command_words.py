import pytest

from toolcrib._process.command_words import anchored


@pytest.mark.parametrize(
    ("word", "is_program", "is_path"),
    [
        ("server.py", False, True),
        ("./serve", False, True),
        ("./missing", True, True),
        ("serve", False, False),
        ("server.py", True, False),
        ("missing.py", False, False),
        ("@scope/package", False, False),
        ("~nobody-at-all/x", False, False),
        ("a." * 500, False, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_only_what_is_meant_as_a_path_is_made_absolute(tmp_path, word, is_program, is_path):
    for name in ("server.py", "serve"):
        (tmp_path / name).touch()
    expected = str(tmp_path / word) if is_path else word
    assert anchored(word, tmp_path, is_program=is_program) == expected
