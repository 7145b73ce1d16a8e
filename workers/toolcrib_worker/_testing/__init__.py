"""The parts of `toolcrib_worker.testing`."""
