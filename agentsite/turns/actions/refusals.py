class Refused(Exception):
    """Nothing was changed. The message is for the actor, in their language; `status` is for HTTP."""

    status: int


class Invalid(Refused):
    status = 400


class Forbidden(Refused):
    status = 403


class NotFound(Refused):
    """Also for what exists but is someone else's, so that the two cannot be told apart."""

    status = 404


class Conflict(Refused):
    status = 409


class TooLarge(Refused):
    status = 413


class TooMany(Refused):
    status = 429
