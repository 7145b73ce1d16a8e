# The gateways' settings. docs/reference/settings.md lists the keys.
listen: 0.0.0.0:7411
http: 0.0.0.0:7412
worker_listen: 0.0.0.0:7413
local_host: false
store: ${STORE_URL}
log_format: json
limits:
  # Services go on sending connections for a moment after a pod is told to end.
  unready_seconds: 5
