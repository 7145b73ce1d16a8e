"""The values and limits that travel between clients, the gateway and workers."""
