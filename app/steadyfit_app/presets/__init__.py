"""/v1/presets"""
