"""`ctx.elicit`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from toolcrib._formats import json_text
from toolcrib._formats.schema import summarise
from toolcrib_worker._sdk.errors import ToolError
from toolcrib_worker._sdk.link import CallLink
from toolcrib_worker._settings.problems import problems_of

Form = type[BaseModel] | Mapping[str, Any] | None


@dataclass(frozen=True)
class Elicited:
    """How a question was answered. It is true only if the person accepted."""

    action: Literal["accept", "decline", "cancel"]
    content: Any = None
    """An accepted form's values: a model if the form was one, else a dict."""

    def __bool__(self) -> bool:
        return self.action == "accept"


async def elicit(link: CallLink, message: str, form: Form) -> Elicited:
    schema = form.model_json_schema() if isinstance(form, type) else form
    answer = await link.ask("elicit", json_text.dumps({"message": message, "schema": schema}))
    content = answer["content"]
    if isinstance(form, type) and answer["action"] == "accept":
        try:
            content = form.model_validate_json(json_text.dumps(content))
        except ValidationError as error:
            problems = summarise(problems_of(error))
            raise ToolError(f"The answer does not fit the form. {problems}") from None
    return Elicited(answer["action"], content)
