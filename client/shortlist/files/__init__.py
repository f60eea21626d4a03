"""Tables in files, as people really save them."""
