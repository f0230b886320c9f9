"""From labelled audio to an int8 model."""
