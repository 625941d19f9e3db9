"""The `typeddev` command. Modules that are slow to import (rich, pygls, torch) are loaded only when used."""
