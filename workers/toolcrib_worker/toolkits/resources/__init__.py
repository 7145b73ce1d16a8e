"""The `resources` toolkit: `ctx.resources` and `ctx.prompts`, as tools for a model."""

from toolcrib_worker.toolkits.resources._tools import resources

__all__ = ["resources"]
