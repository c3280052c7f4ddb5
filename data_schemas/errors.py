"""The one exception that means "mend your input"."""


class InputError(ValueError):
    """A fault in the data or settings. Its message names the cause and the remedy."""
