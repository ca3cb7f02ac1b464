"""The commands that talk to a service, through `steadyfit.Client`."""
