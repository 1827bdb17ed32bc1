"""The scoreboard's tasks, and the ways to train on them."""
