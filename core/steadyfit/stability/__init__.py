"""An ensemble of replicas: drawing their subsets, training them, and measuring how far they lie apart."""
