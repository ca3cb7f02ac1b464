"""Turn a table as people save it into features, and apply the same encoding to new rows."""
