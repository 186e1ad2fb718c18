"""OpenAI's Codex CLI."""

from typing import Any

from planrun._executors.agents.cli import Dialect
from planrun._executors.agents.report import trouble_from

_SETTINGS = (
    # A setting and not the flag, so that a --sandbox in the config's `args` overrides it.
    'sandbox_mode="workspace-write"',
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
            case {"type": "turn.completed", "usage": {"input_tokens": int(sent), "output_tokens": int(received)}}:
                report.request_answered()
                report.finished = True
                report.tokens_in += sent
                report.tokens_out += received
            case {"type": "error", "message": str(message)}:
                report.request_failed(trouble_from(message))
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                report.trouble = trouble_from(message)
