"""Data formats that the client, the gateway and the SDK all read."""
