"""What the transport saw of one request. The SDK's errors do not say whether a request reached the server."""

from contextvars import ContextVar
from dataclasses import dataclass

from planrun._providers.provider import Unavailable


@dataclass(slots=True)
class Delivery:
    of_handshake: bool = False
    """A handshake is several requests, and the last one counts."""
    accepted: bool = False
    undelivered: str | None = None
    """Why the request certainly did not leave this machine, or was not read."""
    status: int | None = None
    """The HTTP status, if it was an error."""
    session_lost: bool = False
    """The server turned the request away because it does not know the session."""

    def of_next_request(self) -> "Delivery":
        """Where to note how the next HTTP request fares."""
        if self.accepted and not self.of_handshake:
            # The call has arrived. A failure to resume its stream must not make it look unsent.
            return Delivery()
        self.undelivered, self.status, self.session_lost = None, None, False
        return self


class Refused(Unavailable):
    """The server is there, and turned down this way of speaking. Another may work."""


# The SDK's transports send each message in the context of the task that made the request.
DELIVERY: ContextVar[Delivery] = ContextVar("delivery")
