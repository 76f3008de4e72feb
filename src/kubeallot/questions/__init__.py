"""One subpackage for each command. A question acts on the simulation and reads off what happened."""
