"""Settings for a gateway that needs few of the installed plugins."""

from importlib.metadata import entry_points


def without_built_ins(*, but=()):
    """The `plugins` setting. Each plugin that is left on costs an interpreter at every start."""
    names = entry_points(group="toolcrib.plugins").names - set(but)
    return [{"name": name, "enabled": False} for name in sorted(names)]
