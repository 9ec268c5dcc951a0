"""`agentsite chat`: an app in the terminal, for the people who write it."""
