"""The public gRPC api."""
