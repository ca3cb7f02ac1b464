"""What the API and the workers share: settings, tables, job transitions and artifacts. All internal."""
