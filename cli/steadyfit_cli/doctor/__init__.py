"""`steadyfit doctor`. A check returns what it found, or raises the cause and the remedy."""
