"""How calls reach a server: the channel, chunked writes and the embedded server's process."""
