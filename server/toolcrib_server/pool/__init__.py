"""Worker hosts, the workers that they start, and getting a call to the right one."""
