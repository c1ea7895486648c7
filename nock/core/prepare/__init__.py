"""From a builder's generators to published shards."""
