"""The checks that fail, as `scenario:check`, and why. docs/reference/mcp.md has the same list."""

_SAMPLING = "a tool cannot use the client's model or roots"
_TEXT_ONLY = "a prompt is text"

_IN_BOTH = {
    "completion-complete:completion-complete": "a prompt's slots have no values to suggest",
    "resources-templates-read:resources-templates-read": "the library has no resource templates",
    "prompts-get-embedded-resource:prompts-get-embedded-resource": _TEXT_ONLY,
    "prompts-get-with-image:prompts-get-with-image": _TEXT_ONLY,
}

KNOWN_FAILURES = {
    "2025-11-25": _IN_BOTH | {"tools-call-sampling:tools-call-sampling": _SAMPLING},
    "2026-07-28": _IN_BOTH
    | dict.fromkeys(
        [
            "input-required-result-basic-sampling:sep-2322-sampling-incomplete",
            "input-required-result-basic-list-roots:sep-2322-list-roots-incomplete",
            "input-required-result-multiple-input-requests:sep-2322-multiple-inputs-incomplete",
            "input-required-result-capability-check:sep-2322-respect-client-capabilities",
            "server-stateless:sep-2575-server-rejects-undeclared-capability",
            "server-stateless:sep-2575-missing-capability-http-400",
        ],
        _SAMPLING,
    ),
}
