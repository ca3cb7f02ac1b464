"""Tables: from a file as people save it to features, and the same encoding for new rows."""
