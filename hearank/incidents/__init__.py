"""From evidence to a fleet's history: the Xid policy, host names, service spells and incidents."""
