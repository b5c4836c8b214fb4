"""The one kind of error that is shown to people without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message is one line that names the cause and the cure."""
