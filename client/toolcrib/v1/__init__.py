"""Code generated from proto/toolcrib/v1. Change the .proto files and run `make proto`."""
