# The worker hosts' settings. Installed plugins are found by themselves.
sandbox: auto
log_format: json
