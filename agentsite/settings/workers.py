"""Limits for one process."""

from . import env

AGENTSITE_TURNS_PER_WORKER = env.number("AGENTSITE_TURNS_PER_WORKER", 500, minimum=1)
AGENTSITE_TOOL_THREADS = env.number("AGENTSITE_TOOL_THREADS", 64, minimum=1)
AGENTSITE_DATABASE_THREADS = env.number("AGENTSITE_DATABASE_THREADS", 4, minimum=1)
AGENTSITE_LOG_CACHE_MB = env.number("AGENTSITE_LOG_CACHE_MB", 32)

# How long running tools may go on after SIGTERM.
AGENTSITE_SHUTDOWN_SECONDS = env.number("AGENTSITE_SHUTDOWN_SECONDS", 20.0)
