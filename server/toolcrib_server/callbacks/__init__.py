"""What a running tool asks of the gateway."""
