"""Converting files and iterables into chunks of token ids."""
