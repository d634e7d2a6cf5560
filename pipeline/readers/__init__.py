"""From a file's bytes to a grey picture with bone bright."""
