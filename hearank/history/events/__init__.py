"""What each source said, made into events that the policy has judged."""
