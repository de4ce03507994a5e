"""The error that is shown to users as a message, with no traceback."""


class UserError(Exception):
    """A fault that the user can mend. The message names the file, the cause and the cure."""
