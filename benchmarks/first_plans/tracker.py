"""An issue tracker's MCP server. Its argument is the file that holds its state."""

import json
import re
import sys
from typing import Annotated, Literal

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from typing_extensions import TypedDict

from benchmarks.first_plans.mocking import Mock, after, having, summary, tool


class User(TypedDict):
    login: str
    name: str
    team: str
    timezone: str
    active: bool


class Users(TypedDict):
    users: list[User]


class Build(TypedDict):
    build_id: str
    state: Literal["running", "passed", "failed"]
    failed_tests: list[str]


class Tracker(Mock):
    @tool(reads=True)
    def list_issues(
        self,
        state: Literal["open", "closed", "all"] = "open",
        label: str | None = None,
        assignee: str | None = None,
        page: int = 1,
    ):
        """List issues by number, 10 to a page. Pages count from 1. Returns a JSON array, empty past the last page. An
        issue is {number, title, state, priority (1 is most urgent, 4 least), labels, assignee (login or null), points
        (or null), due (YYYY-MM-DD or null), blocked_by (issue numbers)}, with milestone only if it has one."""
        if page < 1:
            raise ToolError("400: pages count from 1")
        rows = having(self.issues, state=None if state == "all" else state, assignee=assignee)
        return json.dumps([row for row in rows if not label or label in row["labels"]][page * 10 - 10 : page * 10])

    @tool(reads=True)
    def get_issue(self, number: int):
        """Get an issue as JSON, in the form that list_issues gives. An unknown number is an error."""
        return self.find("issues", number=number)

    @tool()
    def create_issue(self, title: str, labels: list[str] | None = None, assignee: str | None = None, priority: int = 3):
        """Open an issue. Answers with a line of text, and then the new issue as JSON."""
        self._check(assignee, priority, None)
        issue = {"number": len(self.issues) + 1, "title": title, "state": "open", "priority": priority}
        issue |= {"labels": labels or [], "assignee": assignee, "points": None, "due": None, "blocked_by": []}
        self.issues.append(issue)
        return f"The issue was created.\n{json.dumps(issue)}"

    @tool()
    def update_issue(
        self,
        number: int,
        state: Literal["open", "closed"] | None = None,
        assignee: str | None = None,
        priority: int | None = None,
        labels: list[str] | None = None,
        due: str | None = None,
    ):
        """Change the given fields of an issue. labels replaces the whole list. due is YYYY-MM-DD."""
        self._check(assignee, priority, due)
        changes = {"state": state, "assignee": assignee, "priority": priority, "labels": labels, "due": due}
        self.find("issues", number=number).update({key: value for key, value in changes.items() if value is not None})
        return f"Updated #{number}."

    @tool()
    def add_comment(self, number: int, body: str):
        """Comment on an issue."""
        self.find("issues", number=number)
        self.comments.append({"number": number, "author": "bot", "body": body.strip()})
        return f"Commented on #{number}."

    @tool(reads=True)
    def list_comments(self, number: int):
        """List an issue's comments, oldest first, each as JSON {number, author, body}."""
        self.find("issues", number=number)
        return having(self.comments, number=number)

    @tool(reads=True, schema=True)
    def list_users(self) -> Users:
        """List all users, with their IANA time zones."""
        return {"users": self.users}

    @tool(reads=True)
    def list_worklogs(self, after_cursor: str | None = None):
        """List logged work, 20 entries at a time. Returns JSON {entries: [{issue, login, minutes, date (YYYY-MM-DD)}],
        has_more}, and next (the after_cursor of the next page) while there is more."""
        entries, following = after(self.worklogs, after_cursor, 20)
        return {"entries": entries, "has_more": bool(following)} | ({"next": following} if following else {})

    @tool()
    def notify(self, login: str, message: str):
        """Send a user a message. It is often rate limited (429): then nothing was sent, so try again."""
        self.find("users", login=login)
        if self.is_first(f"notify {login}") and login == self.limited:
            raise ToolError("429: too many requests; nothing was sent")
        self.messages.append({"login": login, "message": message.strip()})
        return "Sent."

    @tool(schema=True)
    def start_build(self, branch: str) -> Annotated[CallToolResult, Build]:
        """Start a CI build of a branch. It takes a second or two: follow it with get_build."""
        name = f"b-{sum(branch.encode())}"
        self.builds.append({"build_id": name, "branch": branch})
        return summary(f"Started a build of {branch}.", {"build_id": name, "state": "running", "failed_tests": []})

    @tool(reads=True, schema=True)
    def get_build(self, build_id: str) -> Annotated[CallToolResult, Build]:
        """The state of a build."""
        failed = self.failing.get(self.find("builds", build_id=build_id)["branch"], [])
        state = "running" if self.is_first(build_id) else "failed" if failed else "passed"
        build = {"build_id": build_id, "state": state, "failed_tests": failed if state == "failed" else []}
        return summary(f"Build {build_id}: {state}.", build)

    def _check(self, assignee, priority, due):
        if assignee is not None and not self.find("users", login=assignee)["active"]:
            raise ToolError(f"422: {assignee} is not active")
        if priority not in (None, 1, 2, 3, 4):
            raise ToolError("422: priority is 1 to 4")
        if due is not None and not re.fullmatch(r"\d{4}-\d\d-\d\d", due):
            raise ToolError(f"422: {due!r} is not YYYY-MM-DD")


if __name__ == "__main__":
    Tracker.serve(sys.argv[1])
