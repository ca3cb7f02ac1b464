"""The client class, which joins the methods of every resource."""

from steadyfit.client.charts import Charts
from steadyfit.client.publishing import Publishing
from steadyfit.client.results import Results


class Client(Publishing, Results, Charts):
    """All that a steadyfit service does, at `url` or STEADYFIT_URL, with `token` or STEADYFIT_TOKEN.

    Work is named by an answer about it, or by its id. An experiment, a sweep or a release may also be named by the
    start of its id, and an experiment or a sweep by its name. What queues work returns at once: `wait` for it.
    """
