"""/v1/datasets"""
