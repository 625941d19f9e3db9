"""The generator of the rule table. `regenerate` is its command; conformance/rules.md gives the method."""
