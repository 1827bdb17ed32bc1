"""The package's native safetensors format."""
