# The gateway's settings under docker-compose.yml. docs/reference/settings.md lists the keys.
listen: 0.0.0.0:7411
http: 0.0.0.0:7412
worker_listen: 0.0.0.0:7413
public_url: http://127.0.0.1:7412
local_host: false
store: ${STORE_URL}
