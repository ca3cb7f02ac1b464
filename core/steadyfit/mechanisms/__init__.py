"""How a private model is made: one mechanism for each guarantee, the shapes of noise, and accounting."""
