"""What nock needs from the machine: settings, messages, locks, folders and buckets."""
