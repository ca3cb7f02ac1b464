"""From the replicas' spread to noise, and what that noise guarantees."""
