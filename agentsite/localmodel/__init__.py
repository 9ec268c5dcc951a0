"""The built-in model, which `up` serves while no provider is configured."""
