"""What the site stores about sessions, and the runtime's stores on top of it."""
