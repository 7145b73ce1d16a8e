"""What a gateway and a worker host both read. The gateway imports no other worker code."""
