"""A toolkit's settings."""

import enum
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel, RootModel, SecretStr, create_model
from typing_extensions import TypeAliasType

from toolcrib_worker import ConfigError, OperatorOnly, ServerPath, Toolkit
from toolcrib_worker.testing import running


class Mode(enum.Enum):
    FAST = "fast"
    SAFE = "safe"


class Login(BaseModel):
    user_name: str
    password: SecretStr | None = None


class Settings(BaseModel):
    login: Login
    mode: Mode = Mode.SAFE
    port: int = 1


async def read(model, given, trusted=True):
    toolkit, seen = Toolkit("kit", config=model), []
    toolkit.tool(side_effects="none", name="look")(lambda ctx: seen.append(ctx.config))
    async with running(toolkit, given, trusted=trusted) as kit:
        await kit.call("look")
    return seen[0]


async def test_nested_and_enum_settings_are_read_as_people_type_them():
    given = {"Login": {"user-name": "ana", "password": "pw"}, "mode": "fast", "port": "80"}
    assert await read(Settings, given) == Settings(
        login=Login(user_name="ana", password="pw"), mode=Mode.FAST, port=80
    )


def test_the_schema_marks_secrets():
    schema = Toolkit("kit", config=Settings).spec.schema
    assert schema["$defs"]["Login"]["properties"]["password"]["writeOnly"] is True


async def test_every_problem_names_its_field_and_none_repeats_a_value():
    with pytest.raises(ConfigError) as refused:
        await read(Settings, {"login": {"pasword": "hunter2"}, "mode": "hunter2"})
    fields = {problem.field for problem in refused.value.problems}
    assert fields == {"login.pasword", "login.user_name", "mode"}
    assert 'Did you mean "password"' in str(refused.value)
    assert "hunter2" not in str(refused.value)


Command = Annotated[str, OperatorOnly]


class Job(BaseModel):
    command: Command = ""
    label: str = ""


@dataclass
class JobRecord:
    command: Command


class JobDict(TypedDict):
    command: Command


@dataclass
class Holder:
    job: Job


JOB = {"command": "x"}


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Command, "x"),
        (Annotated[str, OperatorOnly()], "x"),
        (Annotated[Path, ServerPath()] | None, "/srv"),
        (list[Command], ["x"]),
        (TypeAliasType("Aliased", Command), "x"),
        (RootModel[list[Command]], ["x"]),
        *((hint, JOB) for hint in (Job, Job | None, Job | Login, JobRecord, JobDict)),
        *((kind[Job], [JOB]) for kind in (list, Sequence, deque)),
        (RootModel[list[Job]], [JOB]),
        (Mapping[str, Job], {"a": JOB}),
        (Holder, {"job": JOB}),
    ],
)
async def test_an_operator_only_setting_is_refused_from_others_wherever_it_sits(hint, value):
    model = create_model("Outer", setting=(hint, ...))
    assert (await read(model, {"setting": value})).setting
    with pytest.raises(ConfigError, match="the operator or an admin"):
        await read(model, {"setting": value}, trusted=False)


async def test_others_may_set_what_is_beside_an_operator_only_setting():
    model = create_model("Outer", jobs=(Sequence[Job], ...))
    assert (await read(model, {"jobs": [{"label": "a"}]}, trusted=False)).jobs == [Job(label="a")]
