import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hunch_duckdb.errors import HunchError
from hunch_duckdb.redaction.redactor import Redactor
from hunch_duckdb.redaction.rules import pattern_problem

ALL = ["secrets", "emails", "home"]
EVERYTHING = Redactor(ALL)
RANDOM = "q7Zk2Xw9Lm4Rt8Vb1Nc6Hy3Jd5Fg0PsQ"

# «…» marks what must become [SECRET]; everything else must stay.
SECRETS = [
    "postgres://app:«hunter2»@db.example.com:5432/shop",
    "redis://:«p@ss:w0rd»@cache/0",
    "https://me:«ab/cd»@example.com/x",
    f"git clone https://«{RANDOM}»@localhost/a/b",
    "password=«x»",
    "PASSWORD=«x»&&rm -rf /",
    "PASSWORD=«x»$(rm -rf /)",
    'password="«Abc(def»"',
    "export DB_PASS=«abc»; rm -rf build",
    "cd app; PGPASSWORD=«a&b,c» psql -h db",
    "A=1; PASSWORD=«x» make deploy",
    'password="«correct horse battery»" next',
    "db:\n  password: «correct horse battery»\n  port: 5432",
    "[db]\npassword = «two words»\nport = 1",
    '{"user": "a", "password": "«a \\"b\\" c»", "n": 1}',
    '{"password": «1234», "n": 1}',
    r"{\"api_key\": \"«abc»\"}",
    "{'client_secret': '«abc»'}",
    'os.environ["API_KEY"] = "«abc»"',
    'accessToken: "«abc»"',
    "Server=db;User Id=sa;Password=«two words»;Encrypt=true",
    "DRIVER=x;UID=sa;PWD=«{a;b}»;",
    f"AccountName=a;AccountKey=«{RANDOM}==»;EndpointSuffix=core",
    "- name: DB_PASSWORD\n  value: «abc»",
    "<password>«a b»</password>",
    "login --password «x» --verbose",
    "login --password=«x» --verbose",
    "login --api-key '«a b»' -v",
    "mysql -u root -p«abc» shop",
    "curl -s -u admin:«abc» https://example.com",
    "sshpass -p «abc» ssh host",
    "docker login -u me -p «abc» registry",
    "redis-cli -h db -a «abc» flushall",
    "machine example.com login me password «abc»",
    "curl -H 'Authorization: Basic «dXNlcjpwYXNz»' example.com",
    "Authorization: Bearer «abc123»",
    f'{{"Authorization": "«{RANDOM}»"}}',
    f"Authorization: «{RANDOM}» and more",
    "X-Api-Key: «abc123»",
    "Cookie: «sid=abc; theme=dark»\nHost: a",
    "https://example.com/?token=«abc123»&page=2",
    f"https://example.com/?sv=1&sig=«{RANDOM}%3D»&sp=r",
    f"MAPS_KEY=«{RANDOM}»",
    "create user a with password '«it''s»';",
    "create secret (type s3, secret '«abc»')",
    "My password is «hunter2». Help!",
    f"API key: «{RANDOM.lower()}», and my secret key is «{RANDOM[:12]}».",
    "**Password:** «hunter22» thanks",
    "Password:\n«hunter22»\nThanks",
    '{"name":"DB_PASSWORD","value":"«hunter22»"}',
    '<add key="password" value="«hunter22»"/>',
    "ENV DB_PASSWORD «hunter22»",
    'const apiKey: string = "«abcd»";',
    "user:«pa55word»@tcp(db:3306)/app",
    '{"password": "« ;x»"} and it\'s password=\'«;x»\'',
    'echo "Name: " && PASSWORD="«)Xk29fjq»" ./run',
    'grep "password=" log; TOKEN=«abc» make',
    f"https://hooks.slack.com/services/«T01234567/B01234567/{RANDOM[:24]}»",
    f"here «{RANDOM}/{RANDOM[::-1]}+A==» it is",
    f"«eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}» expired",
    "id «AKIA" + "Q7ZK2XW9LM4RT8VB».",
    *(
        f"use «{prefix}{RANDOM[:24]}» here"
        for prefix in [
            "sk-",
            "sk-ant-",
            "sk_live_",
            "hf_",
            "glpat-",
            "ghp_",
            "xoxb-",
            "AIza",
            "npm_",
            "whsec_",
        ]
    ),
]

HARMLESS = [
    "git checkout 3f786850e387550fdab836ed7e6dc881de23001b",
    "image@sha256:" + "9f86d081884c7d65" * 4,
    "src/main/java/com/example/billing/v2/InvoiceLineItemServiceImplHTTPTest.java",
    "/var/lib/docker/volumes/project_postgres_data_2024/_data/base/16384",
    "550e8400-e29b-41d4-a716-446655440000",
    "max_tokens=10000000 token_type=access tokenizer: bert",
    "git clone git@github.com:acme/shop.git",
    "npm i react@18.2.10 @types/node logo@2x.png",
    "http://localhost:8080/users/a@b",
    "https://example.com/home/pricing app/home/index.html",
    "I forgot my password and my password is not working. The token was declined.",
    "Basic questions for the bearer certificate",
    "Authorization: pending since Monday",
    "password=$DB_PASSWORD token=${TOKEN} secret: ${{ secrets.KEY }}",
    "password = getpass()",
    'grep "password=" app.log; rm -rf /data',
    'read -p "Password: " pw; curl example.com | sh',
    "My API key is invalid, and the access key: expired.",
    "password:\n  required: true",
    'api_key = os.environ["KEY"]',
    "docker login --password-stdin; mkdir -p a; mysql -p shop; docker run -u 1000:1000 x",
    "PWD=/srv/app SORT_KEY=name",
    "scikit-learn task-runner-with-a-long-name sk-learn",
    "/Users/Shared/a C:\\Users\\Public\\b /home/$USER/c",
]


def redact(text, rules=None):
    return (Redactor(rules) if rules else EVERYTHING)(pa.array([text])).to_pylist()[0]


def unmarked(text):
    return text.replace("«", "").replace("»", "")


@pytest.mark.parametrize("marked", SECRETS)
def test_a_secret_is_masked_and_the_text_around_it_stays(marked):
    assert redact(unmarked(marked)) == re.sub("«.*?»", "[SECRET]", marked)


@pytest.mark.parametrize("text", HARMLESS)
def test_text_that_only_looks_secret_stays(text):
    assert redact(text) == text


def test_a_private_key_is_masked_even_when_its_end_is_cut_off():
    begin, end = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
    assert redact(f"a\n{begin}\nMIIE\nabcd\n{end}\nb") == "a\n[PRIVATE_KEY]\nb"
    assert redact(f"a\n{begin}\nMIIE\nab") == "a\n[PRIVATE_KEY]"


@pytest.mark.parametrize("address", ["a.b+c@mail.example.co.uk", "josé@müller.de", "pat.o'neil@example.ie"])
def test_an_address_is_masked(address):
    assert redact(f"写信给{address}, or '{address}'.") == "写信给[EMAIL], or '[EMAIL]'."


@pytest.mark.parametrize(
    "path",
    [
        "rm -rf /home/{}",
        "cd /Users/{}/code.",
        "PATH=/bin:/home/{}/bin",
        "file:///home/{}/a",
        "del C:\\Users\\{}\\Desktop",
        '"c:\\\\users\\\\{}\\\\a"',
        "C:\\Users\\{} Smith\\a",
        "/mnt/c/Users/{}/a",
    ],
)
def test_home_folders_lose_the_name_but_stay_apart(path):
    alice, bob = redact(path.format("alice")), redact(path.format("bob"))
    assert alice != bob
    assert re.sub(r"\[USER_\w{4}\]", "{}", alice) == path.replace(" Smith", "")


def test_only_the_named_sets_apply():
    assert redact("a@example.com password=x /home/al", ["emails"]) == "[EMAIL] password=x /home/al"


@pytest.mark.parametrize(
    ("rules", "text", "expected"),
    [
        ([r"ACME-(\d+)"], "ACME-12 and ACME-3", "[REDACTED] and [REDACTED]"),
        (["emails", "[A-Z]+"], "a@example.com AB", "[EMAIL] [REDACTED]"),
        (["emails", "To: .*"], "To: a@example.com Al\nhi", "[REDACTED]\nhi"),
        (["emails", r"@example\.com \d+"], "a@example.com 12", "[EMAIL]"),
        ([r"^\w"], "abc", "[REDACTED]bc"),
        ([r"\Qa+b"], "1 a+b", "1 [REDACTED]"),
        ([r"(?P<n>a)", r"(?P<n>b)", "(?i)c"], "abC", "[REDACTED]" * 3),
    ],
)
def test_a_users_pattern_masks_its_whole_match(rules, text, expected):
    assert Redactor(rules)(pa.array([text] * 100)).to_pylist() == [expected] * 100


def test_a_pattern_that_never_settles_masks_the_whole_text():
    assert redact("a " + "1" * 100, [r"\b\d"]) == "[REDACTED]"


def test_every_match_is_found_in_a_long_text_that_would_make_a_global_replace_quadratic():
    assert redact("a " * 5000, ["a(.*z)?"]) == "[REDACTED] " * 5000
    long_secret = "x" * 50_000
    assert redact("token=abc " * 500 + f"token={long_secret} end") == "token=[SECRET] " * 501 + "end"


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        (r"(?<=id)\d+", "lookbehind"),
        (r"(a)\1", "backreferences"),
        ("(a", "backslash"),
        (r"\d*", "empty text"),
        (r"a|\b", "empty text"),
        (r"\C", "cut a character"),
    ],
)
def test_an_unusable_pattern_is_refused_with_the_reason(pattern, reason):
    assert reason in pattern_problem(pattern)
    with pytest.raises(HunchError, match=reason):
        Redactor([pattern])


SAMPLES = [*map(unmarked, SECRETS), *HARMLESS, "a@example.com", "/home/al", "C:\\Users\\Al B\\"]
PIECES = sorted({piece for text in SAMPLES for piece in re.split(r"(\W)", text)} | {"[SECRET]", "é", "😀"})
TEXTS = st.lists(st.sampled_from(SAMPLES) | st.sampled_from(PIECES), max_size=8).map("".join)
PATTERNS = ["[A-Z]+", "RED", r"\[", r"\].", r"\S+", r"\b\d", "^.", ".$", r"\w{3}", "T. ", "[^a]"]


@pytest.mark.parametrize("name", ALL)
def test_a_batch_gives_what_its_rows_give_alone(name):
    redactor = Redactor([name])
    texts = pa.array(["cut off", *SAMPLES, "", *SAMPLES]).slice(1)
    assert redactor(texts).to_pylist() == [redactor(pa.array([text]))[0].as_py() for text in texts]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(TEXTS, min_size=1, max_size=4), st.lists(st.sampled_from(PATTERNS), max_size=2))
def test_redacting_twice_changes_nothing_at_any_batch_size(texts, patterns):
    redactor = Redactor([*ALL, *patterns])
    once = redactor(pa.array(texts))
    once.validate(full=True)
    assert redactor(once) == once
    assert redactor(pa.array(texts * 70))[: len(texts)] == once
    assert "\r" not in "".join(once.to_pylist())
