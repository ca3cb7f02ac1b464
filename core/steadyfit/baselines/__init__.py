"""What our mechanisms are compared with: DP-SGD at the same bound on guessing membership."""
