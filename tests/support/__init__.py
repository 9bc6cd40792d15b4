"""What the end-to-end tests and benchmarks share: real servers on loopback, and clients for them."""
