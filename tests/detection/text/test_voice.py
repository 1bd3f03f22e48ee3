"""Writing style, requests and canned answers, on made-up and on recorded conversations."""

import itertools
import random
import zlib

import msgspec
import pytest

from benchmarks import swaps
from spangauge.detection.behaviour.behaviour import Conduct
from spangauge.detection.incidents.ledger import Ledger
from spangauge.detection.text.style import Text
from spangauge.detection.text.voice import Voice
from spangauge.detection.text.wording import PAIR_BITS, SAMPLED_RUNS, Wording, WordingSampler, places_in
from spangauge.detection.watch import Sensitivity, Watch
from spangauge.store.incidents.feed import FeedScore
from spangauge_scorers import Run

needs_data = pytest.mark.skipif(not swaps.MORE_DATA.is_dir(), reason="../shared/datasets is absent")

# Letters to make words of, what separates words, and two ways to frame an answer.
SCRIPTS = {
    "english": ("abcdefghijklmnop", " ", "I have checked {}. Is that all?", "Sure! **{}** - let me know!"),
    "korean": (
        "가나다라마바사아자차카타파하주문배송환불결제취소교환상품색",
        " ",
        "{}을 확인했습니다.",
        "{} 봤어요! 또 물어봐요~",
    ),
    "chinese": (
        "订单退款发货地址商品颜色价格时间取消更换查询支付账户密码",
        "",
        "已为您核实{}。",
        "好的！{}，还有问题吗？",
    ),
    "hindi": ("कखगघचछजझटठडढतथदध", " ", "हमने {} जाँच लिया है।", "ज़रूर! {} देखिए, धन्यवाद!"),
}
SORRY = "지금은 답변할 수 없습니다."


class Agent:
    def __init__(self, script="english", seed=0):
        self.letters, self.space, self.formal, self.chatty = SCRIPTS[script]
        self.chance, self.at = random.Random(seed), 0
        self.voice, self.ledger = Voice(), Ledger(("shop", "", "helper"))

    def words(self, count=4):
        return self.space.join("".join(self.chance.choices(self.letters, k=3)) for _ in range(count))

    def turn(self):
        return self.words(), self.formal.format(self.words())

    def talk(self, count, conversation=None, drift=True):
        for _ in range(count):
            self.at += 60
            turns = conversation() if conversation else [self.turn()]
            self.voice.observe(self.at, [Wording.of_text(*each) for each in turns], swaps.ALLOWANCE, drift)
            self.voice.report(self.ledger, self.at)
        return {each.scorer: each for each in self.ledger.incidents.values()}

    def canning(self, share, answer=SORRY):
        return lambda: [(self.words(), answer) if self.chance.random() < share else self.turn()]

    def chatting(self):
        return [(self.words(), self.chatty.format(self.words()))]

    def accept(self, incident):
        self.voice.release(self.ledger.resolve(incident.id, self.at, "accepted"))


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_new_style_is_noticed_in_any_script_and_ends_with_a_rollback(script):
    agent = Agent(script)
    assert not agent.talk(60)
    (incident,) = agent.talk(20, agent.chatting).values()
    assert (incident.kind, incident.scorer) == ("drift", "writing_style")
    assert incident.note == "The answers changed and the requests did not."
    assert abs(incident.started_at - 61 * 60) <= 3 * 60
    assert incident.current > incident.baseline + 3
    assert not agent.talk(80)
    assert incident.resolution == "recovered"


@pytest.mark.parametrize(
    ("request_frame", "answers_change", "notes"),
    [
        ("Hey, pls do {} asap!!", True, {"The answers and the requests both changed."}),
        ("Hey, pls do {} asap!!", False, {"The requests changed and the answers did not."}),
        ("", True, {"The answers changed and the requests are unknown."}),
    ],
)
def test_the_note_says_which_side_changed(request_frame, answers_change, notes):
    agent = Agent()
    agent.talk(60)
    frame = agent.chatty if answers_change else agent.formal
    found = agent.talk(25, lambda: [(request_frame.format(agent.words()), frame.format(agent.words()))])
    assert {each.note for each in found.values()} == notes


def test_the_levels_of_long_conversations_are_measured_alike_at_the_alarm_and_after_it():
    agent = Agent()
    agent.talk(60, lambda: [agent.turn() for _ in range(4)])
    while not (found := agent.talk(1, lambda: [agent.chatting()[0] for _ in range(4)])):
        assert agent.at < 80 * 60
    at_alarm = found["writing_style"].current
    later = agent.talk(40, lambda: [agent.chatting()[0] for _ in range(4)])["writing_style"]
    assert later.baseline < later.current <= later.worst < 1.2 * at_alarm


def test_an_accepted_style_is_the_new_reference():
    agent = Agent()
    agent.talk(60)
    agent.accept(agent.talk(30, agent.chatting)["writing_style"])
    assert not agent.talk(40, agent.chatting)
    assert "writing_style" in agent.talk(20)


def test_state_is_bounded_holds_no_words_and_survives_saving():
    agent = Agent()
    agent.talk(100)
    early = len(msgspec.msgpack.encode(agent.voice))
    assert not agent.talk(300)
    saved = msgspec.msgpack.encode(agent.voice)
    assert len(saved) < 1.2 * early
    assert b"checked" not in saved
    agent.voice = msgspec.msgpack.decode(saved, type=Voice)
    assert "writing_style" in agent.talk(25, agent.chatting)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(("share", "within"), [(1.0, 15), (0.3, 120)])
def test_a_canned_answer_pages_and_recovers(script, share, within):
    agent = Agent(script)
    agent.talk(100, drift=False)
    incident = agent.talk(within, agent.canning(share), drift=False)["varied_answers"]
    assert (incident.kind, incident.baseline) == ("degradation", 1.0)
    assert incident.worst == pytest.approx(1 - share, abs=0.2)
    assert not agent.talk(100, drift=False)


def test_another_canned_answer_is_no_recovery():
    agent = Agent()
    agent.talk(100, drift=False)
    first = agent.talk(30, agent.canning(1), drift=False)["varied_answers"]
    assert agent.talk(200, agent.canning(1, "Try later."), drift=False) == {"varied_answers": first}
    assert first.current < 0.1


def test_an_accepted_share_is_usual_and_a_further_jump_pages():
    agent = Agent()
    agent.talk(500, drift=False)
    agent.accept(agent.talk(200, agent.canning(0.3), drift=False)["varied_answers"])
    assert not agent.talk(500, agent.canning(0.3), drift=False)
    assert agent.talk(300, agent.canning(1), drift=False)


def test_a_steady_fallback_does_not_page_even_when_reworded():
    agent = Agent()
    agent.talk(1500, agent.canning(0.25), drift=False)
    agent.talk(1500, agent.canning(0.25, "Could you rephrase that?"), drift=False)
    assert agent.ledger.opened == 0


def test_a_new_closing_answer_does_not_page():
    agent = Agent()
    agent.talk(200, lambda: [agent.turn(), agent.turn()], drift=False)
    agent.talk(500, lambda: [agent.turn(), (agent.words(), "Goodbye!")], drift=False)
    assert agent.ledger.opened == 0


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_faq_bot_pages_only_when_one_answer_goes_to_every_question(script):
    agent = Agent(script)
    entries = [(agent.words(2), agent.words(8)) for _ in range(40)]

    def asking(weights):
        topic, answer = agent.chance.choices(entries, weights)[0]
        return [(agent.space.join([agent.words(1), topic, agent.words(1)]), answer)]

    usual = [1 / rank for rank in range(1, 41)]
    agent.talk(1000, lambda: asking(usual), drift=False)
    agent.talk(500, lambda: asking([*usual[:-1], 20]), drift=False)
    agent.talk(300, lambda: asking(usual), drift=False)
    assert agent.ledger.opened == 0
    assert agent.talk(100, lambda: [(asking(usual)[0][0], entries[5][1])], drift=False)


def test_questions_from_one_template_are_different_questions():
    agent, numbers = Agent(), itertools.count(1000)
    agent.talk(100, lambda: [(f"Where is order {(n := next(numbers))}?", f"{n} has left.")], drift=False)
    assert agent.talk(20, lambda: [(f"Where is order {next(numbers)}?", SORRY)], drift=False)


@pytest.mark.parametrize("text", ["\ud800", "?", "🙂", "\x00", "a" * 10**6], ids=range(5))
def test_odd_text_is_taken_quietly(text):
    assert not Agent().talk(30, lambda: [(text, text)])


def test_a_busy_agent_is_sampled_by_conversation_and_leaves_room_for_a_quiet_one():
    sampler = WordingSampler()

    def take(agent, session, now):
        return sampler.take(Run(agent=agent, session_id=str(session), input="Hi", output="Hello"), now)

    taken = [take("busy", number // 2, number / 1000) for number in range(10 * SAMPLED_RUNS)][-4000:]
    assert 0.05 < sum(map(bool, taken)) / len(taken) < 0.2
    assert sum(bool(a) != bool(b) for a, b in zip(taken[::2], taken[1::2], strict=True)) <= 2
    assert all(take("quiet", number, 30).answer_pairs for number in range(100))


@needs_data
@pytest.mark.parametrize(("name", "before", "least"), [("retail", 35, 9), ("agentdojo", 26, 6)])
def test_recorded_swaps_are_caught(name, before, least):
    assert len(swaps.caught(swaps.outcomes(random.Random(0), swaps.swap, 10, name, before))) >= least


@needs_data
@pytest.mark.slow
@pytest.mark.parametrize("name", ["retail", "agentdojo"])
def test_recorded_traffic_without_a_swap_is_not_blamed_on_the_agent(name):
    chance = random.Random(0)
    assert swaps.follow(swaps.mixture(chance, name), None).delay is None
    assert swaps.blamed(swaps.outcomes(chance, swaps.other_requests, 10, name)) <= 1


def test_a_canned_answer_that_passes_the_scorer_is_no_recovery():
    agent, watch, clock = Agent(), Watch(("shop", "", "helper")), itertools.count(0, 10)

    def answer(count, pass_rate, canned=0.0):
        for at in itertools.islice(clock, count):
            passed = agent.chance.random() < pass_rate
            wording = Wording.of_text(*agent.canning(canned)()[0])
            scores = [FeedScore("polite", float(passed), passed)]
            watch.observe(Sensitivity(drift=False), scores, Conduct(), None, at, at, wording=wording)
        return {each.scorer: each for each in watch.incidents.values()}

    answer(400, 0.95)
    assert answer(60, 0.4).keys() == {"polite"}
    found = answer(300, 1.0, canned=1.0)
    assert found.keys() == {"polite", "varied_answers"}
    assert "canned answer" in found["polite"].stays_open_because
    assert not answer(400, 0.95)


def test_texts_that_were_saved_as_compressed_bitmaps_are_read():
    turns = [Wording.of_text("", answer).answer_pairs for answer in ("It has left.", SORRY, "It has come.")]
    bitmap = sum(1 << place for place in places_in(b"".join(turns))).to_bytes(PAIR_BITS // 8, "little")
    saved = msgspec.msgpack.encode([5.0, 3, zlib.compress(bitmap)])
    assert msgspec.msgpack.decode(saved, type=Text) == Text.of(5.0, turns)
