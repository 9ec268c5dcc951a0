"""A seeded chaos run against a production-size site. See docs/reliability.md."""
