"""The online loop on Redis Streams."""
