"""Membership attacks on our own noised models."""
