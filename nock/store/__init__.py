"""Prepared data: Arrow shards that never change, and a manifest that names them."""
