import click


class WrongCall(click.ClickException):
    """One line and exit status 2, without the usage text that would bury it."""

    exit_code = 2
