"""What those who run a site need: metrics, traces, retention and backups."""
