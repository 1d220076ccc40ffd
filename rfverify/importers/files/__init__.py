"""Files that hold models: pickles, skops files, node tables and UBJSON."""
