"""A release in forms that need no steadyfit. Each is a pure function of the release's file, so it spends nothing."""
