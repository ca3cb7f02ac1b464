"""/v1/releases, and the data sets' ledgers"""
