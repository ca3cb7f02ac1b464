"""/v1/audits"""
