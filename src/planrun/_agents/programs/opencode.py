"""opencode."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from planrun._agents.programs.cli import Dialect
from planrun._agents.programs.program import MODEL_KEYS
from planrun._agents.programs.report import Trouble, total, trouble_from

_FAILED_REQUEST = re.compile(r'message="stream error" .* small=false .*error\.error="(.*)"')


class Opencode(Dialect):
    inherits = (*MODEL_KEYS, "GOOGLE_GENERATIVE_AI_API_KEY", "OPENCODE_API_KEY", "OPENCODE_CONFIG*")
    sets: ClassVar[Mapping[str, str]] = {
        **{
            f"OPENCODE_DISABLE_{feature}": "true" for feature in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "SHARE")
        },
        # Only its log shows that it is retrying.
        "OPENCODE_PRINT_LOGS": "1",
        "OPENCODE_LOG_LEVEL": "ERROR",
        # It fetches its plugin package in the background.
        "npm_config_offline": "true",
    }

    def arguments(self) -> list[str]:
        # Without a title it spends a request on making one up.
        return ["run", "--format=json", "--title=planrun", *self.model_option()]

    def read_event(self, event: dict[str, Any]) -> None:
        report = self.report
        match event:
            case {"type": "text", "part": {"text": str(text)}}:
                report.reply = [text]
                report.progress(text)
            case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)}}:
                report.progress(f"{tool} {state.get('title', '')}")
            case {"type": "step_finish", "part": {"tokens": dict(tokens)} as part}:
                report.request_answered()
                report.finished = True
                report.tokens_in += total(tokens, "input") + total(tokens.get("cache"), "read", "write")
                report.tokens_out += total(tokens, "output", "reasoning")
                if isinstance(cost := part.get("cost"), int | float):
                    report.cost += cost
            case {"type": "error", "error": {"data": {"message": str(message)} as data}}:
                report.trouble = trouble_from(message, data.get("statusCode"))

    @staticmethod
    def failed_request(line: str) -> Trouble | None:
        return trouble_from(failure[1]) if (failure := _FAILED_REQUEST.search(line)) else None
