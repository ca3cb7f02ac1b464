"""The experiment spec: its fields, its files and the checks that it must pass. No torch here."""
