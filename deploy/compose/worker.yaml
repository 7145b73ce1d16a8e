# The worker hosts' settings under docker-compose.yml. Installed plugins are found by themselves.
plugins:
  - path: /plugins/calculator.py
