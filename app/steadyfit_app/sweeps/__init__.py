"""/v1/sweeps"""
