"""What runs a process: start-up checks, daphne, and the Celery worker."""
