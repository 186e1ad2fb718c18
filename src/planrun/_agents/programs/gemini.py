"""Google's Gemini CLI."""

from collections.abc import Mapping
from typing import Any, ClassVar

from planrun._agents.programs.cli import Dialect
from planrun._agents.programs.report import Trouble, total, trouble_from
from planrun._plan.wording import ending
from planrun._process.runner import Ended

_EXIT_NOT_AUTHENTICATED = 41


class Gemini(Dialect):
    inherits = (
        "GEMINI_API_KEY",
        "GEMINI_CLI_HOME",
        "GEMINI_MODEL",
        "GOOGLE_API_KEY",
        "GOOGLE_GEMINI_BASE_URL",
        "GOOGLE_GENAI_*",
        "GOOGLE_CLOUD_*",
    )

    sets: ClassVar[Mapping[str, str]] = {"GEMINI_TELEMETRY_ENABLED": "false", "GEMINI_CLI_NO_RELAUNCH": "true"}

    def arguments(self) -> list[str]:
        return ["--output-format=stream-json", "--approval-mode=auto_edit", "--skip-trust", *self.model_option()]

    def read_event(self, event: dict[str, Any]) -> None:
        report = self.report
        match event:
            case {"type": "init", "model": str(model)}:
                report.model = report.model or model
            case {"type": "message", "role": "assistant", "content": str(text)}:
                report.request_answered()
                report.reply.append(text)
                report.progress(text)
            case {"type": "tool_use", "tool_name": str(name)}:
                report.request_answered()
                report.reply.clear()
                report.progress(name)
            case {"type": "result"}:
                report.tokens_in = total(event.get("stats"), "input_tokens")
                report.tokens_out = total(event.get("stats"), "output_tokens")
                report.finished = event.get("status") == "success"
                match event:
                    case {"error": {"message": str(message)}}:
                        report.trouble = trouble_from(message)

    @staticmethod
    def failed_request(line: str) -> Trouble | None:
        return trouble_from(line) if line.startswith("Attempt ") and " failed" in line else None

    def read_end(self, ended: Ended) -> None:
        if ended.code == _EXIT_NOT_AUTHENTICATED:
            self.report.trouble = Trouble("INVALID_CREDENTIAL", ending(ended.stderr))
