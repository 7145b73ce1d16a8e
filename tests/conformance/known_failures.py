"""The checks that fail, as `scenario:check`, and why. docs/reference/mcp.md has the same list."""

_SAMPLING = "a tool cannot use the client's model or roots"
_TEXT_ONLY = "a prompt is text"
_FLATTENED = "a schema with allOf at its root is listed as a plain object, for model providers"

_IN_BOTH = {
    "completion-complete:completion-complete": "a prompt's slots have no values to suggest",
    "resources-templates-read:resources-templates-read": "the library has no resource templates",
    "prompts-get-embedded-resource:prompts-get-embedded-resource": _TEXT_ONLY,
    "prompts-get-with-image:prompts-get-with-image": _TEXT_ONLY,
    "json-schema-2020-12:json-schema-2020-12-$schema": _FLATTENED,
    "json-schema-2020-12:json-schema-2020-12-$defs": _FLATTENED,
}

KNOWN_FAILURES = {
    "2025-11-25": _IN_BOTH | {"tools-call-sampling:tools-call-sampling": _SAMPLING},
    "2026-07-28": _IN_BOTH
    | {
        f"json-schema-2020-12:sep-2106-{part}-preserved": _FLATTENED
        for part in ("composition-keywords", "conditional-keywords", "anchor-keyword")
    }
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
