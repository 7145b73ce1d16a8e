import pytest

from tests.workers.toolkits.files.calling import configured


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def outside(tmp_path):
    """A folder whose path starts with the root's, which a check on strings would let through."""
    (tmp_path / "root2").mkdir()
    (tmp_path / "root2" / "a.txt").write_text("secret")
    return tmp_path / "root2"


@pytest.fixture
async def tools(root):
    async with configured(root) as toolkit:
        yield toolkit
