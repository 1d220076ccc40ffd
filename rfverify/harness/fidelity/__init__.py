"""Whether a forest in a number format still gives the answers of the user's model."""
