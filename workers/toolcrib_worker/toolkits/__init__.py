"""The built-in toolkits. They use only the public SDK, as any plugin does."""
