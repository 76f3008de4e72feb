"""Removes what a terminal, a chat or a web page adds around data. Line numbers are kept."""

import re

import msgspec

from kubeallot.api.errors import InputError

# A paste is small, so a larger file is searched only for prompts near its start and its end.
_LARGEST_PASTE = 16 << 20

_USER_AT_HOST = r"[\w.-]{1,64}@[\w.-]{1,128}"
# A prompt may show the git branch or the cloud project.
_IN_BRACKETS = r"(?: \([^()\n]{1,80}\))?"
_RED_HAT_PROMPT = rf"\[{_USER_AT_HOST} [^\]\n]{{0,200}}\] ?[$#]"
# Debian's and Red Hat's bash, zsh, a bare shell as in a debug pod, and PowerShell.
_LONG_PROMPTS = (
    rf'{_USER_AT_HOST}:[^\s$#"]{{0,200}}{_IN_BRACKETS} ?[$#]',
    _RED_HAT_PROMPT,
    rf'{_USER_AT_HOST} [^\s,;"]{{1,200}} [%$#](?= |\r?$)',
    r"(?:ba|z)?sh-[0-9.]{1,8}[$#]",
    r"(?:PS )?(?:[A-Z]:\\|(?<=PS )/)[^>\n]{0,200}>",
)
_SHORT_PROMPTS = (
    r'(?:[~/][^\s,;"]{0,200} [$#]|\$)(?= |\r?$)',
    r"[%>](?= (?:kubectl|oc|k|cat|sudo|lscpu|numactl|krr|helm|kustomize)\b)",
    "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}|\N{HEAVY ROUND-TIPPED RIGHTWARDS ARROW}",
    # fish, SUSE's bash and macOS's bash.
    rf"{_USER_AT_HOST} [~/]\S{{0,200}}{_IN_BRACKETS}[>#](?= |\r?$)",
    r"[\w.-]{1,64}:[~/]\S{0,200} #(?= |\r?$)",
    r"[\w.-]{1,64}:\S{1,200} [\w.-]{1,64}[$#](?= |\r?$)",
    # The line that Git Bash and Starship put above the prompt.
    rf"{_USER_AT_HOST} MINGW[0-9]+ ",
    "[~/][^\\n]{0,200}(?=\\n\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT})",
    r"\[sudo\] password for ",
    # What `oc debug` and `kubectl debug` print around a command's output.
    r"Starting pod/|To use host binaries, run |Removing debug pod |Creating debugging pod ",
    r"If you don't see a command prompt, |Defaulted container \"|Pod IP: [0-9a-f.:]+\r?$",
    # A command that was copied without its prompt.
    r"(?:kubectl|oc) (?:get|-n|--namespace|--context|cluster-info) ",
)
_PROMPT = r"(?:\([^()\n]{1,80}\) )?(?:" + "|".join(_LONG_PROMPTS + _SHORT_PROMPTS) + ")"
# The next two are slow to compile and clean JSON needs neither, so they are compiled on first use.
# A command goes on after a line that ends in a backslash.
_COMMAND_LINE = rf"(?m)^{_PROMPT}(?:[^\r\n]*\\\r?\n)*[^\r\n]*".encode()
# No prompt starts as the lines of ordinary YAML and JSON do, so text with only such lines holds none.
_UNLIKE_DATA = re.compile(rb"^(?![ #{}\r\n]|- |---\s|\w+:\s|\Z)", re.MULTILINE)
# A file without a final newline leaves the next prompt on its last line. zsh marks that with a %.
_AFTER_JSON = (
    rf'(?m)([}}\]])(?:(?:{"|".join(_LONG_PROMPTS)})[^"\r\n]*|(?<=[}}"0-9]\}})[%$] *)(?=\r?$)'.encode()
)
_AT_THE_END = rf"{_RED_HAT_PROMPT} *(?=\s*\Z)".encode()
# Root's bare prompt looks like a comment, which JSON cannot have.
_ROOT_PROMPTS_BEFORE_JSON = re.compile(rb'(?>(?:\s*+#[^\n]*+\n)+)(?=\s*\{\s*")')
# A fence in a Markdown list or quotation. Each line inside it has the same margin.
_FENCE_WITH_MARGIN = re.compile(rb"^( {1,8}|> ?)```[\w+-]*[ \t]*\r?$", re.MULTILINE)
_SIGN_OF_DATA = re.compile(rb'^[ \t-]*(?:apiVersion: |kind: |[{\[]\s*"|[\w"./-]+: [|>])', re.MULTILINE)
# Only an unindented fence counts, since a YAML string may hold an indented one.
_FENCE = re.compile(rb"^(?:```+|~~~+)[ \t]*[\w+-]*[ \t]*(?=\r?$)|(?<=[}\]])```(?=\s*$)", re.MULTILINE)
_INLINE_FENCE = re.compile(rb"\A(\s*)```(?=[{\[])")
_JSON_START = re.compile(rb"\s*[{\[]")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
# Where YAML or JSON needs a real space: at either end of a line, and after a colon, dash or comma.
_SPACING = re.compile(
    rb"(?:^|(?<=[-:,]))(?>(?:[ \t]|\xc2\xa0)+)|(?<!\xa0)(?>(?:\xc2\xa0)+)(?= ?\r?$)", re.MULTILINE
)

_LOG_START = b"\n==== START logs for container "
_DESCRIBED = re.compile(
    rb"^Name: {2,}(\S+)\s*\n(?:[A-Z][^\n]*\n){0,12}?(?:Labels|Namespace): {2,}", re.MULTILINE
)
# A line by which each kind's description is known, and what to fetch instead.
_DESCRIBED_KINDS = (
    (rb"^Kind: +VerticalPodAutoscaler", "vpa -A"),
    (rb"^(?:Roles|Node):", "nodes,pods -A"),
    (rb"^StrategyType:", "nodes,pods,deployments,replicasets -A"),
)
_KUBECTL_TABLE = re.compile(rb"\s*(?:NAMESPACE {2,})?NAME {2,}[A-Z][A-Z%(]")
_DRAWN_TABLE = re.compile("^[ \t]*(?:┏|╭)(?:━|─)".encode(), re.MULTILINE)


def unpasted(data: bytes, between: bytes = b"") -> bytes:
    """Remove prompts with their commands, Markdown fences and the prose outside them, and colours.

    `between` takes the place of each prompt and fence, since what two commands printed is two documents.
    """
    if len(data) > _LARGEST_PASTE:
        return _without_prompts_at_the_ends(data, between)
    if _JSON_START.match(data) and _is_json(data):
        return data
    if b"\x1b[" in data:
        data = _COLOUR.sub(b"", data)
    if _NO_BREAK_SPACE in data:
        data = _SPACING.sub(lambda spacing: spacing[0].replace(_NO_BREAK_SPACE, b" "), data)
    if b"```" in data or b"~~~" in data:
        data = _inside_fences(_INLINE_FENCE.sub(rb"\1", _without_margin(data)), between)
    data = _without_commands(data, between)
    if b"]#" in data[-200:] or b"]$" in data[-200:]:
        data = re.sub(_AT_THE_END, b"", data)
    if prompts := _ROOT_PROMPTS_BEFORE_JSON.match(data):
        data = _newlines(prompts[0]) + data[prompts.end() :].rstrip().removesuffix(b"#")
    return re.sub(_AFTER_JSON, rb"\1", data) if _JSON_START.match(data) else data


def _is_json(data: bytes) -> bool:
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def without_container_logs(data: bytes, file: str) -> bytes:
    """Remove the logs that `kubectl cluster-info dump` prints between its lists."""
    kept: list[bytes] = []
    done = 0
    while (start := data.find(_LOG_START, done)) >= 0:
        closing = b"==== END" + data[start + len(b"\n==== START") : data.find(b"\n", start + 1)].rstrip()
        end = data.find(closing, start)
        if end < 0:
            raise InputError("the dump is cut short inside a container's log", file=file)
        kept += data[done:start], b"\n" * data.count(b"\n", start, end)
        done = end + len(closing)
    return b"".join([*kept, data[done:]]) if kept else data


def refuse_output_for_people(data: bytes) -> None:
    """Raise an InputError for `kubectl describe` and for tables, with the command to run instead."""
    top = data[: 1 << 16]
    if _DESCRIBED.search(top):
        what = next((what for line, what in _DESCRIBED_KINDS if re.search(line, top, re.MULTILINE)), None)
        hint = f"run kubectl get {what or 'KIND NAME'} -o json instead"
        raise InputError(
            "this is the output of kubectl describe, which leaves out fields that matter", hint=hint
        )
    if _KUBECTL_TABLE.match(top):
        hint = "run kubectl get with -o json, as in kubectl get nodes,pods -A -o json"
        raise InputError("this is one of kubectl's tables, and not the objects", hint=hint)
    if _DRAWN_TABLE.search(top):
        raise InputError("this is a table drawn for a terminal", hint="for KRR, run it with -f json")


def _without_commands(text: bytes, between: bytes) -> bytes:
    if not _UNLIKE_DATA.search(text):
        return text
    return re.sub(_COMMAND_LINE, lambda line: between + _newlines(line[0]), text)


def _without_prompts_at_the_ends(data: bytes, between: bytes) -> bytes:
    reach = min(4096, len(data) // 2)
    first = data.rfind(b"\n", 0, reach) + 1
    last = data.find(b"\n", len(data) - reach) + 1 or len(data)
    head, tail = _without_commands(data[:first], between), _without_commands(data[last:], between)
    is_same = (head, tail) == (data[:first], data[last:])
    return data if is_same else b"".join((head, memoryview(data)[first:last], tail))


def _without_margin(data: bytes) -> bytes:
    """A fence that comes after the data has begun is part of a string, and stays as it is."""
    fence = _FENCE_WITH_MARGIN.search(data)
    if fence is None or _FENCE.search(data) or _SIGN_OF_DATA.search(data, 0, fence.start()):
        return data
    return b"\n".join(b"" if line == b">" else line.removeprefix(fence[1]) for line in data.split(b"\n"))


def _inside_fences(data: bytes, between: bytes) -> bytes:
    """With an odd number of fences one was not copied, so it is not known which side is prose."""
    parts = _FENCE.split(data)
    if len(parts) % 2 == 0:
        return between.join(parts)
    if len(parts) == 1:
        return data
    kept = (part if index % 2 else _prose_dropped(part) for index, part in enumerate(parts))
    return b"".join(between * (index > 0) + part for index, part in enumerate(kept))


def _prose_dropped(text: bytes) -> bytes:
    """Objects outside the fences are kept, so that none is lost in silence."""
    holds_objects = re.search(rb'^(?:apiVersion|kind):|^\{\s*"', text, re.MULTILINE)
    return text if holds_objects else _newlines(text)


def _newlines(text: bytes) -> bytes:
    return b"\n" * text.count(b"\n")
