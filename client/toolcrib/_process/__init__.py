"""What every Toolcrib program needs of its machine: logs, TLS and local files."""
