"""`steadyfit.Client`, which uses a service over HTTP. It loads no torch, pydantic or numpy."""
