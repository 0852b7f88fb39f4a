"""Evidence made into the fleet as of one time: names, the policy, incidents, service intervals and observation."""
