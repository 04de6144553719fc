"""The steps of a build. `pipeline` has the Beam transforms; the other modules are the plain functions behind them."""
