class UserError(Exception):
    """A fault that the user can fix. The command line prints its message without a traceback."""


class Unavailable(Exception):
    """Something that the service needs is away. The log gives the message without a traceback."""
