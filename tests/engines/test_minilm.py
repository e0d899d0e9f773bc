import csv
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml

from hunch_duckdb.engines import encoder
from hunch_duckdb.engines.minilm import MiniLM
from hunch_duckdb.spec.prompt import Prompt
from tests.loopback import Loopback

REFUND = Prompt("noul", "Does the customer ask for a refund?")
TEAMS = {"billing": "Charges and invoices", "shipping": "Delivery or tracking", "account": "Passwords, login"}
TEAM = Prompt("choice", "Which team?", TEAMS)
MOOD = Prompt("score", "How upset?", ["Calm", "Annoyed", "Furious"])
WEATHER = "The morning was cold and clear, and the hills were white with frost. "


@pytest.fixture(scope="module")
def engine():
    return MiniLM()


def ask(engine, prompt, *texts):
    return engine.answer(pa.table({"text": pa.array(texts, pa.string())}), [prompt])[0]


def run_python(code, **environment):
    code = f"from hunch_duckdb.engines.encoder import Encoder\n{code}"
    code = f"from hunch_duckdb.engines.minilm import MiniLM\n{code}"
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize(
    "prompt",
    [
        REFUND,
        Prompt("noul", "Is `text` about refunds?"),
        Prompt("noul", "Is it?", {"true": "A refund", "false": "Not a refund"}),
        Prompt("noul", {"field": "flag", "question": "Is a refund wanted?", "goal": "Track every parcel."}),
        Prompt("noul", {"field": "wants_refund", "goal": "Track every parcel."}),
        Prompt("noul", ["Look for", {"topic": "refunds"}]),
        Prompt("noul", "You work for a parcel firm. Is a refund wanted? Think first."),
        Prompt("noul", "Which parcel topics come up?\nDoes this apply: refund (money back)?"),
    ],
)
def test_every_form_of_yes_no_question_finds_its_subject(engine, prompt):
    yes, no = ask(engine, prompt, "Please refund my money.", "Where is my parcel?")[:, 0]
    assert yes > 0.9
    assert no < 0.4


def test_the_no_side_counts_against_yes(engine):
    sides = Prompt("noul", "Is it about a card?", {"false": "A birthday or greeting"})
    text = "Happy birthday! Your greeting is in the envelope."
    assert ask(engine, sides, "My card was declined.")[0, 0] > 0.5
    assert ask(engine, sides, text)[0, 0] < ask(engine, Prompt("noul", sides.instructions), text)[0, 0]


@pytest.mark.parametrize("criteria", [TEAMS, dict.fromkeys(["wrong_charge", "LateDelivery", "password"])])
def test_a_choice_reads_names_and_descriptions(engine, criteria):
    texts = "I was charged twice.", "My parcel is a week late.", "I forgot my password."
    p = ask(engine, Prompt("choice", "Which?", criteria), *texts)
    assert p.argmax(axis=1).tolist() == [0, 1, 2]
    assert p.sum(axis=1) == pytest.approx(1)


def test_an_off_topic_row_is_near_even_or_an_unsure_none_of_these(engine):
    assert ask(engine, TEAM, WEATHER).max() < 0.45
    with_none = Prompt("choice", "Which team?", TEAMS | {"none_of_these": "Anything else"})
    off_topic, on_topic = ask(engine, with_none, WEATHER, "I forgot my password.")
    assert 0.5 < off_topic[3] < 0.7
    assert on_topic[2] > 0.9


def test_a_score_leans_the_right_way_and_is_never_sure(engine):
    p = ask(engine, MOOD, "I feel calm and relaxed.", "I am furious!")
    assert p.argmax(axis=1).tolist() == [0, 2]
    assert p.max() <= 0.65


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        (REFUND, "I don't want a refund."),
        (Prompt("noul", "Is this unrelated to football?"), "Football season starts in August."),
        (Prompt("noul", "Is the amount over 100 dollars?"), "The amount is 10 dollars."),
        (Prompt("choice", "Which team is not needed?", TEAMS), "I forgot my password."),
        (Prompt("choice", "Is it a complaint?", {"yes": None, "no": None}), "Yes."),
    ],
)
def test_negation_and_comparison_are_never_sure(engine, prompt, text):
    assert ask(engine, prompt, text).max() <= 0.8


def test_unfamiliar_questions_are_seldom_confidently_wrong(engine):
    questions = yaml.safe_load(Path(__file__).with_name("minilm_unfamiliar.yml").read_bytes())
    wrong = []
    for question, rows in questions.items():
        wrong += [*(1 - ask(engine, Prompt("noul", question), *rows["yes"])[:, 0])]
        wrong += [*ask(engine, Prompt("noul", question), *rows["no"])[:, 0]]
    assert len(wrong) == 80
    assert sum(p >= 0.9 for p in wrong) <= 4


@pytest.mark.parametrize("text", ["", " \n", None, "👍"])
def test_a_row_with_nothing_to_read_gets_even_odds(engine, text):
    assert ask(engine, REFUND, text).tolist() == [[0.5]]
    assert ask(engine, TEAM, text)[0] == pytest.approx([1 / 3] * 3)


def test_a_question_with_nothing_to_look_for_gets_even_odds(engine):
    assert ask(engine, Prompt("noul", "Is it?"), "It is.").tolist() == [[0.5]]


def test_no_rows_give_no_answers(engine):
    assert [ask(engine, prompt).shape for prompt in (REFUND, TEAM)] == [(0, 1), (0, 3)]


def test_every_column_is_read_unless_the_question_names_some(engine):
    states = pa.table({"subject": ["Hello", "Refund please"], "body": ["Refund please", "Hello"]})
    either, body = engine.answer(states, [REFUND, Prompt("noul", "Does `body` ask for a refund?")])
    assert (either[:, 0] > 0.5).tolist() == [True, True]
    assert (body[:, 0] > 0.5).tolist() == [True, False]


@pytest.mark.parametrize("before", [0, 8, 20, 40])
def test_a_sentence_is_found_anywhere_in_a_long_text(engine, before):
    text = WEATHER * before + "Please refund my order. " + WEATHER * (40 - before)
    found, absent = ask(engine, REFUND, text, WEATHER * 40)[:, 0]
    assert found > 0.8
    assert absent < 0.3


def test_an_answer_is_the_same_bits_in_any_batch_thread_or_company(engine):
    with (Path(__file__).parents[2] / "examples/support/seeds/messages.csv").open(encoding="utf-8") as file:
        messages = [row["message"] for row in csv.DictReader(file)]
    texts = [*messages[:80], "", WEATHER * 20]
    prompts = [REFUND, TEAM, MOOD]
    together = engine.answer(pa.table({"text": texts}), prompts)
    with ThreadPoolExecutor(4) as pool:
        for prompt, expected in zip(prompts, together, strict=True):
            alone = pool.map(lambda text, prompt=prompt: ask(engine, prompt, text)[0], texts)
            assert np.array_equal(list(alone), expected)


def test_embeddings_are_unit_vectors_that_cover_the_whole_text():
    model = encoder.Encoder()
    texts = ["A puppy", "A small dog", "Tax law", "", WEATHER * 20, WEATHER * 20 + "Refund me."]
    vectors = model.embed(texts)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[0] @ vectors[1] > 0.5 > vectors[0] @ vectors[2]
    assert not np.allclose(vectors[4], vectors[5], atol=1e-3)
    assert np.array_equal(vectors, [model.embed([text])[0] for text in texts])


def test_answers_change_only_with_the_identity(engine):
    """If the answers here move, raise METHOD: stores hold the old ones under the old identity."""
    answers = [ask(engine, prompt, "My delivery was late, so pay me back.")[0] for prompt in (REFUND, TEAM)]
    assert engine.identity == "local:minilm@eb5f62348cac6f44f16c65e4b3e74115"
    assert np.concatenate(answers) == pytest.approx([0.971, 0.0822, 0.9001, 0.0177], abs=1e-3)


def test_the_identity_loads_and_downloads_nothing():
    heavy = "{'onnxruntime', 'tokenizers', 'huggingface_hub'}"
    result = run_python(f"import sys; MiniLM().identity; print({heavy} & set(sys.modules))")
    assert result.stdout == "set()\n"


def test_a_cached_model_makes_no_connection(engine):
    ask(engine, REFUND, "Fills the cache.")
    with socket.create_server(("127.0.0.1", 0)) as hub:
        endpoint = f"http://127.0.0.1:{hub.getsockname()[1]}"
        result = run_python(
            "print(Encoder().embed(['hi']).shape)", HF_ENDPOINT=endpoint, NO_PROXY="127.0.0.1"
        )
        assert result.stdout == "(1, 384)\n"
        hub.setblocking(False)
        with pytest.raises(BlockingIOError):
            hub.accept()


def test_a_failed_download_says_what_to_do(tmp_path):
    result = run_python("Encoder().embed(['hi'])", HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    assert "EngineError: Could not download tokenizer.json" in result.stderr
    assert "set HF_ENDPOINT to a mirror" in result.stderr


def test_a_timeout_that_means_never_still_reaches_the_hub(tmp_path):
    with Loopback() as hub:
        settings = {"HF_ENDPOINT": hub.url, "NO_PROXY": "127.0.0.1", "HF_HUB_ETAG_TIMEOUT": "1500000000"}
        result = run_python("Encoder().embed(['hi'])", HF_HUB_CACHE=str(tmp_path), **settings)
    assert "405" in result.stderr  # This server takes only POST.


def test_a_damaged_file_is_refused(tmp_path):
    folder = tmp_path / "models--Xenova--all-MiniLM-L6-v2" / "snapshots" / encoder.REVISION
    folder.mkdir(parents=True)
    (folder / "tokenizer.json").write_text("{}")
    result = run_python("Encoder().embed(['hi'])", HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    assert "EngineError: tokenizer.json of the embedded model is damaged" in result.stderr
    assert f"Delete {(folder / 'tokenizer.json').resolve()}" in result.stderr
