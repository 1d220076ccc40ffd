"""A program as a tree of statements, and the printers of the software languages."""
