"""How a study's rows were drawn."""
