"""separatrix show"""

from separatrix.cli import options
from separatrix.cli.errors import plain_errors


def show(model: options.ModelFile, as_json: options.Json = False) -> None:
    """Describe a saved model: its columns, how it was chosen, its scores and coefficients."""
    with plain_errors():
        from separatrix.cli.printing import print_account, print_json
        from separatrix.export.persistence.model_file import load
        from separatrix.tabular.account import account

        (print_json if as_json else print_account)(account(load(model)))
