"""Pages, their fragments, and the actions that they post. What an action changes comes over the socket."""
