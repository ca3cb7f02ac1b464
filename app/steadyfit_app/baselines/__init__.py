"""/v1/dp-baselines"""
