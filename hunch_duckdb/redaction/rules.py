"""What `redact` looks for. Patterns are RE2; in a built-in one, the group that matched is the part to mask.

This module imports neither Arrow nor NumPy, so that lint can check a user's pattern quickly.
"""

import re
from dataclasses import dataclass
from typing import Any

import re2

REDACTED = b"[REDACTED]"
SECRET = b"[SECRET]"
USER = b"[USER_%s]"
_PLACEHOLDER = r"\[(?:REDACTED|SECRET|PRIVATE_KEY|EMAIL|USER_[0-9a-f]{4})\]"
PLACEHOLDERS = re.compile(f"(?:{_PLACEHOLDER})+".encode())


@dataclass(frozen=True)
class Rule:
    pattern: str
    placeholder: bytes = SECRET
    # RE2 has no lookaround, so exceptions are a second pattern, for the whole of the masked part.
    keep: re.Pattern[bytes] | None = None


@dataclass(frozen=True)
class RuleSet:
    # A small pattern that matches wherever one of the rules does, for Arrow to compile on each batch.
    clue: str
    rules: tuple[Rule, ...]


def compile_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern.encode(), options)


def pattern_problem(rule: str) -> str | None:
    """Why an entry of `redact` cannot be used, with the fix; None when it can."""
    if rule in SETS:
        return None
    try:
        pattern = compile_pattern(rule)
    except re2.error as error:
        if re.search(r"\(\?<?[=!]", rule):
            fix = "RE2 has no lookahead or lookbehind: match the text around it too, or use \\b."
        elif re.search(r"\\[1-9]|\(\?P=", rule):
            fix = "RE2 has no backreferences: write out the alternatives with |."
        else:
            fix = "Write it in RE2's syntax, with a backslash before any of .*+?()[]{}|^$\\ meant as text."
        return f"The redact pattern '{rule}' is not valid ({error.args[0].decode(errors='replace')}). {fix}"
    if r"\C" in rule.replace("\\\\", ""):
        return f"The redact pattern '{rule}' uses \\C, which can cut a character in two. Use . instead."
    # An empty match can depend only on whether a word, a space or an edge lies on either side.
    if any(pattern.fullmatch(b"a  aa\n", at, at) for at in range(7)) or pattern.fullmatch(b""):
        return f"The redact pattern '{rule}' matches empty text. Make it need a character, as with + for *."
    return None


def _keep(*patterns: str) -> re.Pattern[bytes]:
    return re.compile("|".join(patterns).encode())


# Names of a secret that is kept elsewhere, and the words of code and configuration.
_REFERENCE = (
    r"\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$?\{[A-Za-z_]+\}?|\$\{\w+\}?|\$\(.*|\$?\{\{.*|%[A-Z_]+%|%s|<[A-Za-z_ -]+>"
    r"|\*+|[\[{(|>]-?|(?i:true|false|null|none|nil|undefined|str|string|bool|int|credentials)|Optional\[.*"
    r"|(?:os|process|self|this|settings|config|env|args)\.[A-Za-z_.]+(?:[(\[].*)?"
    r"|[A-Za-z_.]+\(\)?|[A-Za-z]*[_.][A-Za-z_.]+\([A-Za-z_\"'].*"
)
_WORD = r"[A-Z]?[a-z]{1,15}\.?"
_SCHEME = r"(?i:basic|bearer|token|bot|api-?key|key|negotiate|ntlm|oauth|ssws)"


def _password(pattern: str) -> Rule:
    return Rule(pattern, keep=_keep(_REFERENCE))


_PASSWORD = r"(?i:pass(?:word|wd|phrase|code)|[_.-](?:pass|pwd|pw))"
_KEY = (
    r"(?i:secret|token|credentials?|amz-signature|[_.-]auth|session[_-]?id|(?:api|access|secret|private|account"
    r"|signing|encryption|master|license|client|app|auth|subscription)[_.-]?key(?:[_-](?:base|data))?)"
)
_NAME_END = r"(?:[_-]?\d+|_(?i:prod|dev|test|live|staging|old|new|value|confirmation))?"
_ASSIGN = r"""(?:\\?["'])?\]?[ \t]*(?:=>|:=|={1,3}|:)[ \t]*"""
# A closing quote is not required: cut text is still masked, and no search reads on without consuming.
_QUOTED = r"""\\"((?:[^"\\\n]|\\[^"\n])*)|"((?:[^"\\\n]|\\.)*)|'((?:[^'\n]|'')*)"""
# A bare value ends where a shell, a query string or a list would end it, so what follows keeps its meaning.
_NEXT_PART = r"""&&|\$\(|`|[&,][\w.-]+[=:]|["'][,}\]]|\\n"""
_BARE = rf"""([^\s"'`;|&=,\\][^\s;|]*?)(?:[,)}}"'`\\]*(?:[\s;|]|$)|{_NEXT_PART})"""
_VALUE = f"(?:{_QUOTED}|{_BARE})"
# A password may hold @ or /, but `host:8080/a@b` is a port and a path.
_URL_USER = r"""://(?:\[\w+\]|[^\s:/"'\[])*"""
_URL_PASSWORD = r"""[^\s/"]+|\d*[^\s\d/"][^\s/"@]*/[^\s"@]*"""
_SAME_COMMAND = r"\b[^\n;|&]*?[ \t]"

_VENDOR_KEYS = (
    (r"sk-", r"(?:(?:proj|ant|or|svcacct|admin|live|test)-[\w-]{12,}|[\w-]*[A-Za-z0-9]{16}[\w-]*)"),
    (r"[sr]k_(?:live|test)_|whsec_", r"\w{8,}"),
    (r"gh[pousr]_|github_pat_|dop_v1_|shp(?:at|ss|ca|pa)_|lin_api_|lsv2_|sb_secret_", r"\w{16,}"),
    (r"hf_|npm_|gsk_|r8_|xai-|pplx-|sbp_|ntn_", r"[A-Za-z0-9]{16,}"),
    (r"gl(?:pat|rt|dt|ptt)-|xox[a-z]-|xapp-|GOCSPX-|dckr_pat_|pypi-AgE", r"[\w-]{10,}(?:\.[\w-]+)*"),
    (r"A[KS]IA", r"[0-9A-Z]{16}"),
    (r"AIza|ya29\.|hv[sb]\.|AGE-SECRET-KEY-", r"[\w-]{20,}(?:\.[\w-]+)*"),
    (r"SG\.", r"[\w-]{16,}\.[\w-]{16,}"),
    (r"dapi", r"[0-9a-f]{32}"),
    (r"eyJ", r"[\w-]{8,}\.[\w-]{2,}(?:\.[\w-]*)+"),
)

_KNOWN_SHAPES = (
    Rule(
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z0-9 ]*-----|$)",
        b"[PRIVATE_KEY]",
    ),
    Rule(r"(?:\b|\\[nt])(" + "|".join(f"(?:{start}){rest}" for start, rest in _VENDOR_KEYS) + ")"),
    Rule(r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]+)"),
    Rule(r"(?:\b|bot)(\d{8,10}:AA[\w-]{30,})"),
    # Any long run that mixes capitals, small letters and digits, unless it is a path, words or a checksum.
    Rule(
        r"(?:[a-z]{3,}/)*([\w+/-]{40,}={0,2})",
        keep=_keep(
            r"(?!(?:[^A-Z]*+[A-Z]){8}).*",
            r"\D*|[^a-z]*|(?:0x)?[0-9A-Fa-f]*|(?:/|sha\d+-).*",
            r"(?>.*?[a-z]{4}(?![a-z])){3}[^+=]*",
        ),
    ),
)

_IN_URLS_AND_HEADERS = (
    _password(f"{_URL_USER}:({_URL_PASSWORD})@"),
    _password(r"\w:([^\s:]+)@(?:tcp|unix)\("),
    Rule(r"://([A-Za-z0-9]{20,})@"),
    Rule(r"[?&](?i:key|sig|auth)=([\w%+/=.-]{16,})"),
    Rule(
        rf"""(?i:authorization){_ASSIGN}(?:\\?["'])?(?:{_SCHEME}[ \t]+)?([^\s"'\\,;]+)""",
        keep=_keep(_REFERENCE, _WORD, r"\d{1,7}\.?"),
    ),
    Rule(r"\b(?i:bearer)[ \t]+([\w.~+/-]{6,}=*)", keep=_keep(_WORD)),
    Rule(r"\bBasic ([A-Za-z0-9+/]{8,}=*)", keep=_keep(r"[A-Z]?[a-z/]+|[A-Z]+|(?:[A-Z][a-z/]{2,})+")),
    Rule(rf"""\b(?i:cookie){_ASSIGN}(?:\\?["'])?([\w.-]+=[^\s"';]*(?:; ?[\w.-]+=[^\s"';]*)*)"""),
)

# The name must end in the telling word, so `max_tokens` and `token_type` stay.
_ASSIGNED = (
    _password(f"{_PASSWORD}{_NAME_END}{_ASSIGN}{_VALUE}"),
    Rule(f"{_KEY}{_NAME_END}{_ASSIGN}{_VALUE}", keep=_keep(_REFERENCE, r"\d{1,3}|Bearer|Basic")),
    Rule(rf'(?:\b(?i:pwd|pass)|"auth"){_ASSIGN}{_VALUE}', keep=_keep(_REFERENCE, r"[/~][\w./-]*|\d{1,3}")),
    Rule(rf"""[A-Z]_KEY{_ASSIGN}["']?([\w+/.-]{{16,}}=*)""", keep=_keep(r"\D*|[./].*")),
    _password(rf"<[\w:.-]*(?:{_PASSWORD}|{_KEY})>([^<\n]+)</"),
    # Kubernetes puts the name and the value on two lines.
    _password(
        rf"""(?i:name|key)"?[:=] *["']?[\w.-]*(?:{_PASSWORD}|{_KEY})["']?,?\s*"?(?i:value)"?[:=] *{_VALUE}"""
    ),
    _password(rf"\b(?:ENV|ARG|setenv|setx)[ \t]+\w*(?:{_PASSWORD}|{_KEY})[ \t]+{_VALUE}"),
    _password(rf"(?:{_PASSWORD}|{_KEY}): *(?i:str|string) *= *(?:{_QUOTED})"),
    # With spaces: the rest of a YAML or INI line, and a field of a connection string.
    _password(rf"""(?m)^[ \t-]*[\w.-]*{_PASSWORD}(?::| =)[ \t]+([^\s"'][^\r\n]*)"""),
    _password(r"""=[^;\n]*;[ ]?(?i:password|pwd)=(\{[^}\n]*\}?)"""),
    _password(r"""=[^;\n]*;[ ]?(?:[Pp]assword|Pwd)=([^\s;"'][^;"'\n]*)(?:[;"']|$)"""),
)

_IN_COMMANDS = (
    Rule(
        rf"(?:^|\s)--?(?:[\w-]*(?:{_PASSWORD}|{_KEY})|pass)[ \t]+{_VALUE}",
        keep=_keep(_REFERENCE, r"--?[a-z][a-z-]*|[<>].*"),
    ),
    _password(
        rf"\bcurl{_SAME_COMMAND}(?:-[uU]|--user|--proxy-user)[ =]*"
        rf"""(?:"[^\s:"]*:([^"\n]+)|'[^\s:']*:([^'\n]+)|[^\s:]*:{_BARE})"""
    ),
    _password(rf"\b(?:mysql(?:dump|admin)?|mariadb)[ \t](?:[^\n;|&]*?[ \t])?-p{_VALUE}"),
    _password(
        rf"\b(?:sshpass[ \t]+-p|(?:docker|podman|az) login{_SAME_COMMAND}-p|redis-cli{_SAME_COMMAND}-a"
        rf"|sqlcmd{_SAME_COMMAND}-P)[ \t]*{_VALUE}"
    ),
    Rule(r"(?i:secret_access_key)[ \t]+([\w+/]{16,})"),
    _password(rf"\bmachine \S+\s+login \S+\s+password {_VALUE}"),
)

# In SQL and in a sentence, only quotes, a digit or a symbol tell a password from the next word.
_IN_SENTENCES = (
    _password(rf"(?i:\b(?:password|secret)(?: is| was)?|identified by)[ \t]+(?:{_QUOTED})"),
    Rule(
        r"""(?i:\bpass(?:word|phrase|code)(?: is:?| was:?|:\*\*|\*\*:))[ \t]+([^\s"']\S*?)[.,;]?(?:\s|$)""",
        keep=_keep(r"[A-Za-z'-]+[.!?)]*", _REFERENCE),
    ),
    Rule(r"(?im:\bpassword:[ \t]*\n\s*([^\s:]+)[ \t]*$)", keep=_keep(r"\D*", _REFERENCE)),
    Rule(
        r"(?i:\b(?:api|access|secret|private|license) key(?: is| was| ?[:=]))"
        r"""[*: \t"'`]+([\w+/.-]{7,}[\w+/]=*)""",
        keep=_keep(r"\D*"),
    ),
)

_SECRETS = RuleSet(
    clue="|".join(
        [
            r"--|[ \t]-[puaUP]|://|:AA|@tcp|@unix|Basic |[\w+/-]{40}|hooks\.slack|/webhooks/",
            r"(?i:pass|pw|secret|token|credential|amz-|sig=|auth|session|key|bearer|cookie|identified)",
            *(prefix for prefix, _ in _VENDOR_KEYS),
        ]
    ),
    rules=(*_KNOWN_SHAPES, *_IN_URLS_AND_HEADERS, *_ASSIGNED, *_IN_COMMANDS, *_IN_SENTENCES),
)

# Only scripts that put spaces between words: in the others, a whole sentence would pass for an address.
_LETTER = r"A-Za-z0-9\x{C0}-\x{24F}\x{370}-\x{52F}"
_MAILBOX = rf"[{_LETTER}_][{_LETTER}_.+-]*"
_EMAILS = RuleSet(
    clue="@|%40",
    rules=(
        Rule(
            rf"{_URL_USER}:(?:{_URL_PASSWORD})@|(?:\\[nt])?((?:[OoDd]')?{_MAILBOX}(?:\.[OoDd]'{_MAILBOX})?"
            rf"(?:@|%40)(?:[{_LETTER}-]+\.)+[{_LETTER}]{{2,}})",
            b"[EMAIL]",
            # A URL's user and password, Git over SSH, an image's scale, a version or an IP address.
            keep=_keep(r"://.*|git@.*", r".*@\dx\.(?:png|jpe?g|webp|gif|svg)", r".*\.\d\w*"),
        ),
    ),
)

_USER_NAME = r"""[^\s/\\:;,"'`|&<>()\[\]{}*?$%=]*[^\s/\\:;,"'`|&<>()\[\]{}*?$%=.!]"""
_NOT_A_USER = _keep(r"Shared|Public|Default|All Users|linuxbrew")
_HOME = RuleSet(
    clue=r"/home/|(?i:users|settings)[/\\]",
    rules=(
        # Not after a word or a host, where `/home/` is a page or a folder of some project.
        Rule(
            rf"(?:^|[^\w.\]]|\\[nt]|\s-[A-Za-z]|/mnt/[a-z]|/var|/export|/usr)/(?:home|Users)/({_USER_NAME})",
            USER,
            _NOT_A_USER,
        ),
        Rule(
            rf"(?:\b[A-Za-z]:|(?:^|\s)/[a-z])[/\\]+(?i:users|documents and settings)[/\\]+"
            rf"""(?:({_USER_NAME}(?: [A-Z]{_USER_NAME}){{1,2}})(?:[/\\"']|$)|({_USER_NAME}))""",
            USER,
            _NOT_A_USER,
        ),
    ),
)

SETS = {"secrets": _SECRETS, "emails": _EMAILS, "home": _HOME}
