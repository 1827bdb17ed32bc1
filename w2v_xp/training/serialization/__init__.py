"""Converting between a model and its saved form."""
