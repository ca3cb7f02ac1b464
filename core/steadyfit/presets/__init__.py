"""The experiments of DuPlessie and Gao's paper, by name. No torch here."""
