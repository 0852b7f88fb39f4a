"""Where each card was installed, and which is to blame."""
