"""Which configurations may have users' tokens.

Settings can say where a token is sent, so it matters who wrote them. The operator's and an admin's
are trusted. Anyone else's get a token only where the provider's `user_settings` allows it.
"""

from collections.abc import Mapping

from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib_server.catalog.configuration import Configuration
from toolcrib_server.settings.providers import ProviderSettings


def unknown_provider(providers: Mapping[str, object], name: str) -> str:
    hint = did_you_mean(name, providers)
    remedy = hint or " The operator adds one under `providers` in toolcrib.yaml."
    return f"No provider {quote(name)}.{remedy}"


def token_objection(
    providers: Mapping[str, ProviderSettings], name: str, own: Configuration, *, admin: bool
) -> str:
    """Why a configuration that declares a provider may not have its tokens, if it may not."""
    if (provider := providers.get(name)) is None:
        return unknown_provider(providers, name)
    operators = own.scope == "operator"
    if not provider.admits(own.toolkit, own.name if operators else ""):
        return (
            f'"{own.name}" may not have tokens of the provider "{name}". The operator can '
            "list it under that provider's `toolkits` or `configurations` in toolcrib.yaml."
        )
    trusted = operators or admin or own.settings_json == "{}"
    if not trusted and own.toolkit not in provider.user_settings:
        return (
            f'"{own.name}" may not have tokens of the provider "{name}", since a user chose its '
            "settings, which could send them anywhere. The operator can configure it for everyone, "
            f'or list "{own.toolkit}" under that provider\'s `user_settings` in toolcrib.yaml.'
        )
    return ""
