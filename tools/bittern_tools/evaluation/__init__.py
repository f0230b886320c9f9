"""How well a model or a detector agrees with labels, and fitting a detector to them."""
