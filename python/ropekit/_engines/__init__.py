"""How the models of each engine rotate, and where ropekit can step in."""
