"""The worker host: it registers plugins and starts workers, and imports no plugin code."""
