"""From other people's models to Bittern's."""
