import json
import random
import signal
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import plancritic
from plancritic import PlancriticError
from plancritic.fingerprint import prompt_key
from plancritic.text.events import split_events
from plancritic.training.chat import REQUESTS_AT_ONCE
from plancritic.training.grammar import Grammar

KEY = "sk-very-secret"


def test_the_grammar_gives_the_chosen_spread_with_no_repeats_and_a_set_apart(command, tmp_path):
    assert command("prompts", "-o", "p.jsonl", "--count", 400, "--events", "1,0,3")[0] == 0
    training, held_out = (plancritic.read_prompts(tmp_path / name) for name in ("p.jsonl", "p.held-out.jsonl"))
    assert Counter(len(split_events(prompt)) for prompt in training) == {1: 90, 3: 270}
    assert len(set(map(prompt_key, training + held_out))) == 400
    assert list(json.loads((tmp_path / "p.jsonl").read_text().splitlines()[0])) == ["prompt", "source", "event_count"]
    assert plancritic.prompts(count=400, events=(1, 0, 3)).training == training
    assert "exists" in command("prompts", "-o", "p.jsonl")[2]


def test_each_model_gets_a_grammar_that_suits_it(builtin, mono):
    assert not any(builtin.check(prompt) for prompt in plancritic.prompts(count=10, held_out=0).training)
    assert plancritic.prompts(model=mono, count=9) == plancritic.prompts(grammar="music", count=9)
    captions = [Grammar(name).caption(count, random.Random(0)) for name in ("sounds", "music") for count in (1, 8)]
    assert not set("".join(captions)) & set("{|}~\n")


def test_when_short_captions_run_out_longer_ones_make_up_the_number(capsys):
    sets = plancritic.prompts(count=12_000, events=(9, 1), held_out=0)
    assert len(sets.training) == 12_000
    assert "Found only" in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        "audiocap_id,youtube_id,caption\n" + "".join(f"{n},y{n // 2},clip {n // 2} take {n % 2}\n" for n in range(40)),
        "file_name,caption_1,caption_2\n" + "".join(f"{n}.wav,clip {n} take 0,clip {n} take 1\n" for n in range(20)),
        "".join(f'{n // 2:011}_000030.mp4,"clip {n // 2} take, {n % 2}"\n' for n in range(40)),
    ],
    ids=["AudioCaps", "Clotho", "VGGSound"],
)
def test_real_captions_are_mixed_in_and_held_out_or_excluded_by_clip(tmp_path, content):
    (tmp_path / "real.csv").write_text(content)
    (tmp_path / "test.txt").write_text("Clip 7, take 1.")
    sets = plancritic.prompts(count=10, captions=tmp_path / "real.csv", exclude=tmp_path / "test.txt", held_out=0.3)
    training, held_out = (
        Counter(prompt.split()[1] for prompt in part if prompt.startswith("clip")) for part in vars(sets).values()
    )
    assert (len(training), len(held_out), len(sets.training + sets.held_out)) == (13, 6, 48)
    assert set((training + held_out).values()) == {2}
    assert "7" not in training + held_out


def test_a_label_that_many_clips_share_is_held_out_as_one_prompt(tmp_path):
    (tmp_path / "vggsound.csv").write_text("".join(f"{n:011}_000030.mp4,label {n % 50}\n" for n in range(5000)))
    sets = plancritic.prompts(count=0, captions=tmp_path / "vggsound.csv")
    assert (len(sets.training), len(sets.held_out)) == (45, 5)


@pytest.fixture
def llm(monkeypatch):
    """An OpenAI-compatible server that gives its `script` of (status, body) first, and then what `then` makes."""

    def joined(scenes):
        return 200, reply("\n".join(f'{n}. "{s.replace(" | ", ", then ")}"' for n, s in enumerate(scenes.splitlines())))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.caps.append(request["max_tokens"])
            server.keys.add(self.headers["Authorization"])
            self.answer(*(server.script.pop() if server.script else server.then(request["messages"][-1]["content"])))

        def do_GET(self):
            self.answer(200, '{"data": [{"id": "small"}]}')

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("PLANCRITIC_LLM_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.then, server.keys, server.caps = [], joined, set(), []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def reply(content):
    return json.dumps({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]})


def test_an_llm_builds_on_seed_phrases_despite_empty_malformed_and_rate_limited_replies(llm, command, tmp_path):
    bad = [reply(""), reply(None), "{", "[]", '{"choices": []}', reply(f"Sure! Here they are:\nThe key is {KEY}")]
    llm.script = [(429, "{}"), (500, "{}"), *((200, body) for body in bad)]
    (tmp_path / "seeds.txt").write_text("\n".join(f"a zither {verb}" for verb in ("hums", "pings", "snaps", "falls")))
    options = ["--seed-phrases", "seeds.txt", "--count", 6, "--events", "1,2", "--held-out", 0]
    status, out, err = command("prompts", "-o", "p.jsonl", "--llm", llm.url, *options)
    prompts = plancritic.read_prompts(tmp_path / "p.jsonl")
    assert (status, llm.keys) == (0, {f"Bearer {KEY}"})
    assert sorted(prompt.count("a zither") for prompt in prompts) == [1, 1, 2, 2, 2, 2]
    assert KEY not in out + err + (tmp_path / "p.jsonl").read_text()


@pytest.mark.parametrize(
    ("answer", "message"),
    [((429, "{}"), "too many requests"), ((401, KEY), "put its key"), ((400, KEY), "400"), ((200, "{"), "no usable")],
)
def test_an_llm_that_never_works_is_reported_without_its_key(llm, command, tmp_path, answer, message):
    llm.then = lambda _: answer
    status, out, err = command("prompts", "-o", "p.jsonl", "--llm", llm.url, "--count", 1)
    assert (status, message in err, KEY in out + err) == (2, True, False)
    assert not list(tmp_path.iterdir())


def test_captions_are_kept_when_the_llm_fails_part_way(llm, capsys):
    llm.script, llm.then = [(200, reply("A dog barks."))] * 4, lambda _: (403, "{}")
    assert plancritic.prompts(llm=llm.url, count=5, events=[1], held_out=0).training == ["A dog barks."]
    assert "so far are kept" in capsys.readouterr().err


def test_ctrl_c_saves_the_captions_so_far_without_waiting_for_a_reply(llm, command, tmp_path):
    all_asked = threading.Barrier(
        REQUESTS_AT_ONCE, lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    )
    over = threading.Event()

    def hang(_):
        all_asked.wait()
        over.wait()
        return 200, reply("")

    llm.script, llm.then = [(200, reply("A dog barks."))] * REQUESTS_AT_ONCE, hang
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        status, _, err = command("prompts", "-o", "p.jsonl", "--llm", llm.url, "--count", 5, "--events", 1)
    finally:
        over.set()
        signal.signal(signal.SIGINT, usual)
    assert (status, "so far are saved" in err) == (130, True)
    assert plancritic.read_prompts(tmp_path / "p.jsonl") == ["A dog barks."]


def test_a_reply_is_kept_short_unless_the_llm_needs_room_to_think(llm):
    llm.script = [(200, reply("<think>Hmm.\nA dog, or").replace("stop", "length"))] * 4
    assert len(plancritic.prompts(llm=llm.url, count=1, events=[1], held_out=0).training) == 1
    assert (llm.caps[0], llm.caps[-1] > 200) == (200, True)


def test_openais_key_is_not_sent_to_another_server(llm, monkeypatch):
    monkeypatch.delenv("PLANCRITIC_LLM_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    plancritic.prompts(llm=llm.url, count=1)
    assert llm.keys == {"Bearer none"}


@pytest.mark.parametrize(
    "options", [{"count": -1}, {"count": 0}, {"events": [0]}, {"grammar": "x"}, {"llm": "localhost"}, {"held_out": 1}]
)
def test_mistakes_are_refused(options):
    with pytest.raises(PlancriticError):
        plancritic.prompts(**options)
