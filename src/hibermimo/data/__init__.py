"""Convert the user's tables to a `Dataset`, and that to each model's numeric `Design`."""
