"""Run the `steadyfit` command as `python -m steadyfit_cli`."""

from steadyfit_cli.main import app

if __name__ == "__main__":
    app(prog_name="steadyfit")
