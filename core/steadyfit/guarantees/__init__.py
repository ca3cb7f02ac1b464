"""What a private model promises, and what it leaves out.

At run time this package imports only the standard library and a few plain modules of `base`, so that the store, the API
and even the client's commands can ask a guarantee at no cost.
"""
