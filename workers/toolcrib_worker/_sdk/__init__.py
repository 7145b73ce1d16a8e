"""What a plugin is written with, and what runs it once it is configured."""
