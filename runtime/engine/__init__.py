"""Runs a turn. Nothing here is public. docs/architecture.md follows one call through these modules."""
