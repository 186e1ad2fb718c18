"""Any program: stdin is the task's text, and stdout is the deliverable."""

from planrun._agents.programs.cli import Dialect
from planrun._process.runner import Ended


class AnyCommand(Dialect):
    def read_stdout(self, line: str) -> None:
        self.report.progress(line)

    def read_stderr(self, line: str) -> None:
        self.report.progress(line)

    def read_end(self, ended: Ended) -> None:
        self.report.reply = [ended.stdout]
        self.report.finished = True
