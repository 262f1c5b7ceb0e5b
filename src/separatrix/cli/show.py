"""`separatrix show` describes a saved model."""

from separatrix.cli import options


def show(model: options.ModelFile, as_json: options.Json = False) -> None:
    """Describe a saved model: its columns, how it was chosen, its scores and main effects."""
    from separatrix import load
    from separatrix.cli.printing import print_account
    from separatrix.tabular.account import account

    print_account(account(load(model)), as_json)
