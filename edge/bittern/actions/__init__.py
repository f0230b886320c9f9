"""What a live station does to the world: pins, commands and messages. None waits for another."""
