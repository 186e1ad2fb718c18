"""Anthropic's Claude Code."""

from collections.abc import Mapping
from typing import Any, ClassVar

from planrun._agents.programs.cli import Dialect
from planrun._agents.programs.report import total, trouble_from

_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Claude(Dialect):
    inherits = ("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR")
    sets: ClassVar[Mapping[str, str]] = {
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "2",
    }

    _last_answer: object = None

    def arguments(self) -> list[str]:
        output = ["--output-format=stream-json", "--verbose"]
        return ["--print", *output, "--permission-mode=acceptEdits", "--disable-slash-commands", *self.model_option()]

    def read_event(self, event: dict[str, Any]) -> None:
        report = self.report
        match event:
            case {"type": "system", "subtype": "init", "model": str(model)}:
                report.model = report.model or model
            case {"type": "assistant", "message": {"content": list(blocks)} as message} if not event.get("error"):
                # For a run that is stopped before its result. One answer comes as several events.
                if message.get("id") != self._last_answer:
                    self._last_answer = message.get("id")
                    report.tokens_in += total(message.get("usage"), *_INPUT)
                    report.tokens_out += total(message.get("usage"), "output_tokens")
                for block in blocks:
                    match block:
                        case {"type": "text", "text": str(text)}:
                            report.reply = [text]
                            report.progress(text)
                        case {"type": "tool_use", "name": str(name)}:
                            report.progress(name)
            case {"type": "result"}:
                self._read_result(event)

    def _read_result(self, event: dict[str, Any]) -> None:
        report, usage = self.report, event.get("usage")
        report.tokens_in = total(usage, *_INPUT)
        report.tokens_out = total(usage, "output_tokens")
        if isinstance(cost := event.get("total_cost_usd"), int | float):
            report.cost = float(cost)
        if event.get("is_error") or event.get("subtype") != "success":
            said = event.get("result") or event.get("errors") or event.get("subtype")
            report.trouble = trouble_from(str(said), event.get("api_error_status"))
        else:
            report.finished = True
