"""`@td.checked`, the import hook and the assertions."""
