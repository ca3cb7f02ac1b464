"""/v1/experiments"""
