"""Reading a command's relative paths from where it was written, since it will run elsewhere."""

import os
import re
from pathlib import Path


def anchored(word: str, folder: Path, *, is_program: bool = False) -> str:
    """The word as an absolute path if it is meant as a path, and otherwise unchanged.

    A bare word such as `serve` or `stdio` is not taken for a file that happens to have its name.
    """
    if option := re.fullmatch(r"(--?[\w-]+=)((?:\.\.?|~)/.*)", word):
        return option[1] + anchored(option[2], folder)
    is_spelt_as_one = is_program or word.startswith(("./", "../", "~/"))
    looks_like_one = "/" in word or word == "~" or ("." in word and not is_program)
    try:
        path = folder / Path(word).expanduser()
        if (
            looks_like_one
            and (is_spelt_as_one or path.exists())
            and not word.startswith(("/", "-"))
        ):
            return os.path.normpath(path)
    except (OSError, RuntimeError):  # Too long for a path, or a ~name that is nobody's.
        pass
    return word
