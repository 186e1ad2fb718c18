"""Knows a gateway's report that it lost the call. It comes as an ordinary error, so only its words tell."""

import re

from planrun._plan.results import Result, failed

_WORDINGS = (
    # The TypeScript SDK, and the gateways that are built on it.
    r"MCP error (?:-3200[01]|408)\b",
    r"maximum total timeout exceeded",
    r"\brequest (?:was )?(?:cancell?ed|aborted)|operation was aborted",
    # Either SDK, FastMCP, and HTTP clients.
    r"\b(?:request|call|upstream|backend|gateway|proxy|server|read|response|operation|socket|connection)\b"
    r"[^\n]{0,80}?\btimed[ -]out\b",
    r"\btool\b[^\n]{0,80}?\btimed out\b|^\W*(?:error\W+)?(?:timed out|timeout)(?: after [^\n]*|\W*)$",
    r"\btime(?:d out|out)\b[^\n]{0,40}?\b(?:waiting for|awaiting)\b[^\n]{0,40}?(?:response|reply|headers|tools/call)",
    r"\b(?:request|upstream|gateway|read|i/o|headers|body) time-?out\b(?! (?:must|should|is|cannot)\b)",
    r"\bupstream\b[^\n]{0,80}?\btimeout\b|\btimeout of \d+ ?ms exceeded",
    r"\b(?:connection|transport|stream|session|socket|channel|other side) (?:was |has been |is )?"
    r"(?:unexpectedly |forcibly )?(?:closed|lost|reset|aborted|terminated|dropped|disconnected|broken|ended)\b",
    r"\b(?:lost|closed) (?:the )?connection|\b(?:server|upstream|backend|peer) disconnected|broken pipe",
    r"\b(?:Read|Write|Request)Timeout(?:Error)?\b|\b(?:ClosedResource|BrokenResource|RemoteProtocol|Read)Error\b",
    r"\bConnection(?:Reset|Closed|Aborted)Error\b|\bEndOfStream\b|\bTimeoutError\W*$",
    # Node.
    r"socket hang up|\bE(?:CONNRESET|CONNABORTED|TIMEDOUT|PIPE)\b|TypeError: terminated",
    r"\bfetch failed\b(?![^\n]*(?:ECONNREFUSED|ENOTFOUND))",
    # Go and gRPC.
    r"deadline[ _]exceeded|context canceled|closed (?:network connection|pipe)",
    r'(?:transport error|"|calling[^\n]{0,40}|request): (?:unexpected )?EOF\b',
    # A proxy on the way.
    r"bad gateway|\b(?:HTTP|status|status code)\W{1,3}(?:408|502|504|524)\b|disconnect/reset before headers",
)
_LOSS = re.compile("|".join(_WORDINGS), re.IGNORECASE)
# The report opens the text, or ends a traceback. What lies between is a tool's own output.
_EDGE = 500


def tells_of_loss(text: str) -> bool:
    return any(_LOSS.search(edge) for edge in (text[:_EDGE], text[-_EDGE:]))


def lost_call(message: str) -> Result:
    hint = "This tells of a timeout or a lost connection behind the server, so the work may be done. See its log."
    return failed("CONNECTION_LOST", message, hint, "unknown")
