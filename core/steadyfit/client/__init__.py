"""`steadyfit.Client`: the service over HTTP. It loads no torch, pydantic or numpy."""
