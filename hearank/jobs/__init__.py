"""The only code that strings the layers together."""
