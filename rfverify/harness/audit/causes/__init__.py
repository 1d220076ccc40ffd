"""Why the code differs. The verdict has been given before, and nothing here can change it."""
