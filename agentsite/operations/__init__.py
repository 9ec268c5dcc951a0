"""Site operations: metrics, traces, retention and backups."""
