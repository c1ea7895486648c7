"""Bounded queues of typed elements, for any number of producers and consumers."""
