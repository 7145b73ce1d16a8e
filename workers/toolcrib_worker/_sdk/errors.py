"""What a plugin raises, and what the SDK raises at a plugin."""

from collections.abc import Mapping, Sequence
from typing import Any

from toolcrib import Content, ErrorCode, Problem, ToolcribError
from toolcrib._formats.schema import summarise

TOOL_CODES = frozenset(
    {
        ErrorCode.TOOL_ERROR,
        ErrorCode.INVALID_ARGUMENTS,
        ErrorCode.INVALID_OUTPUT,
        ErrorCode.DENIED,
        ErrorCode.NOT_CONNECTED,
        ErrorCode.RATE_LIMITED,
        ErrorCode.OVERLOADED,
        ErrorCode.TOO_LARGE,
        ErrorCode.TIMEOUT,
    }
)


class PluginError(ToolcribError):
    """A mistake in how a toolkit or a tool is declared. It stops the plugin from loading."""


class ToolError(ToolcribError):
    """Fail a call with a message meant for the model: what went wrong, and what to do.

    Args:
        code: The result's `error_code`.
        data: JSON data to deliver with the failure.
        content: Text, images or files to deliver with it.
        meta: As in `Output`.
        retryable: The same call is safe to send again and may then succeed.
        outcome_unknown: A write was sent and may or may not have happened.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = ErrorCode.TOOL_ERROR,
        data: Any = None,
        content: Sequence[Content] = (),
        meta: Mapping[str, Any] | None = None,
        retryable: bool = False,
        outcome_unknown: bool = False,
    ) -> None:
        if code not in TOOL_CODES:
            raise ValueError(f"A tool's code must be one of {', '.join(sorted(TOOL_CODES))}.")
        super().__init__(message)
        self.code = code
        self.data = data
        self.content = list(content)
        self.meta = meta
        self.retryable = retryable and not outcome_unknown
        self.outcome_unknown = outcome_unknown


class ConfigError(ToolcribError):
    """Refuse settings during set-up, naming the setting at fault if there is one."""

    def __init__(self, message: str, *, field: str = "") -> None:
        self.problems = [Problem(field, message)]
        super().__init__(message)


class InvalidSettingsError(ConfigError):
    """Settings that the toolkit's model does not accept, so that trying again cannot help."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(summarise(problems))
        self.problems = list(problems)
