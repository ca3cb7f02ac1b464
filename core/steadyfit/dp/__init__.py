"""The DP-SGD baseline."""
