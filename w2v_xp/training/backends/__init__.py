"""The implementations that run training steps, and the choice between them."""
