"""What outlives the gateway's process: the database, its schema, and sealing."""
