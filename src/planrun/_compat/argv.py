"""FIST-Mbt's command lines, exactly. Real runs use safer ones: aider's default here can damage UTF-8 files."""

_EDIT_FORMATS = ("whole", "diff", "udiff")


def external_executors() -> list[str]:
    return ["aider", "atomcode", "ofm"]


def is_external_executor(name: str) -> bool:
    return name in external_executors()


def executor_binary(name: str) -> str:
    return name


def aider_argv(
    prompt: str, model: str, edit_format: str = "whole", map_tokens: int = 0, encoding: str = "gbk"
) -> list[str]:
    _check_prompt(prompt)
    if not model.strip():
        raise ValueError("The model is blank. aider would choose its own, and bypass the routing decision.")
    if edit_format not in _EDIT_FORMATS:
        raise ValueError(f"The edit_format {edit_format!r} is not one of: {', '.join(_EDIT_FORMATS)}.")
    return [
        *("--message", prompt),
        *("--model", model),
        *("--edit-format", edit_format),
        *("--map-tokens", str(max(0, map_tokens))),
        *("--encoding", encoding),
        "--yes-always",
        "--no-auto-commits",
    ]


def atomcode_argv(prompt: str, model: str, workdir: str = "", auto_yes: bool = True) -> list[str]:
    """With a blank model, atomcode uses its configured default."""
    _check_prompt(prompt)
    argv = ["-p", prompt]
    if workdir:
        argv += ["-C", workdir]
    if auto_yes:
        argv.append("-y")
    if model.strip():
        argv += ["--model", model]
    return argv


def build_command(executor: str, prompt: str, model: str, workdir: str = "") -> tuple[str, list[str]]:
    """The program and its arguments."""
    match executor:
        case "aider":
            return executor_binary(executor), aider_argv(prompt, model)
        case "atomcode":
            return executor_binary(executor), atomcode_argv(prompt, model, workdir)
        case "ofm":
            raise ValueError("ofm is reached over HTTP, and has no argv.")
        case _:
            known = ", ".join(external_executors())
            raise ValueError(f"There is no external executor {executor!r}. Choose from: {known}.")


def _check_prompt(prompt: str) -> None:
    if not prompt:
        raise ValueError("The prompt is empty.")
    if "\0" in prompt:
        raise ValueError("The prompt holds a NUL character, which no argument can carry.")
