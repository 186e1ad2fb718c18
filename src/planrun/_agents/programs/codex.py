"""OpenAI's Codex CLI."""

import re
from typing import Any

from planrun._agents.programs.cli import Dialect
from planrun._agents.programs.report import trouble_from

_NUMBERED_TRY = re.compile(r"Reconnecting\W+\d+/\d+")
_SETTINGS = (
    # A setting and not the flag, so that a --sandbox in the config's `args` overrides it.
    'sandbox_mode="workspace-write"',
    'approval_policy="never"',
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "feedback.enabled=false",
    "features.plugins=false",
)


class Codex(Dialect):
    inherits = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "CODEX_API_KEY", "CODEX_HOME")

    def arguments(self) -> list[str]:
        settings = [f"--config={setting}" for setting in _SETTINGS]
        return ["exec", "--json", "--skip-git-repo-check", *settings, *self.model_option()]

    def read_event(self, event: dict[str, Any]) -> None:
        report = self.report
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                report.request_answered()
                report.reply = [text]
                report.progress(text)
            case {"type": "item.started", "item": {"command": str(command)}}:
                report.request_answered()
                report.progress(command)
            case {"type": "item.completed", "item": {"type": "reasoning" | "file_change" | "mcp_tool_call"}}:
                report.request_answered()
            case {"type": "turn.completed", "usage": {"input_tokens": int(sent), "output_tokens": int(received)}}:
                report.request_answered()
                report.finished = True
                report.tokens_in += sent
                report.tokens_out += received
            case {"type": "error", "message": str(message)}:
                self._read_error(message)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                report.trouble = trouble_from(message)

    def _read_error(self, message: str) -> None:
        trouble = trouble_from(message)
        # Its numbered tries at a connection end by themselves, perhaps in a switch from WebSockets to HTTP.
        if _NUMBERED_TRY.match(message) and trouble.kind not in ("INVALID_CREDENTIAL", "RATE_LIMIT", "UPSTREAM_DOWN"):
            self.report.progress(message)
        else:
            self.report.request_failed(trouble)
