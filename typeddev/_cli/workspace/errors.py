"""The one exception by which a command says that it could not run."""


class CommandError(Exception):
    """Printed as one message, with status 2. It names the cause and the cure."""
