"""The generator of the rule table. `regenerate` is its command; docs/device-rules.md gives the method."""
