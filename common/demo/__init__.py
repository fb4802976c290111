"""Built-in samples, and the demo that scores them."""
