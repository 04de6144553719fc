"""The steps of a build. `pipeline` has the Beam transforms, and the folders have the plain functions behind them.

Each of these imports only from those before it: `source`, `pictures`, `output`, `job`, `render`, `shards`, `pipeline`.
"""
