"""The apps that a first start shows."""
