"""The gateway. Nothing here is public: use the `toolcrib serve` command."""
