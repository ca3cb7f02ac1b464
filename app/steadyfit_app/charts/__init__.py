"""Charts as Vega-Lite specs. One definition of each serves the pages, the exports and the report."""
