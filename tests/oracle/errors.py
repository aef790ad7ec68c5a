"""Why the interpreter gives no value. None of these is an `NscError`."""


class OracleError(Exception):
    """The program has no meaning."""


class UnderivableError(OracleError):
    """A query is not true."""


class CycleError(OracleError):
    """A needed atom needs its own value."""


class ShapeError(OracleError):
    """A function was given values that do not fit it."""


class ConflictError(OracleError):
    """One atom was given two values, or one name two types."""


class UnstratifiedError(OracleError):
    """Recursion passes through a negation or a `shift`."""


class CheckError(OracleError):
    """The body of a `Check` fired."""


class InvalidError(OracleError):
    """An entry or a fact is not allowed where it stands."""


class UnspecifiedError(OracleError):
    """The language does not say what happens, so nsc may give a value or an error."""
