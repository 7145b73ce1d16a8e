"""Resources and prompts: what the client, the gateway and the SDK all need of them."""
