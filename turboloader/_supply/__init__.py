"""How the batches that a schedule asks for get made: by the core, or by Python."""
