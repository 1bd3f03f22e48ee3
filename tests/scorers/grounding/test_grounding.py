import base64
import random

import pytest

from spangauge.traces.assemble.media import without_media
from spangauge_scorers import AnswerGrounding, ArgumentGrounding, Message, Run, ToolCall, ToolDeclaration
from spangauge_scorers.grounding import evidence


@pytest.fixture(autouse=True, params=["scanned", "indexed"])
def _both_ways_of_searching(request, monkeypatch):
    if request.param == "indexed":
        monkeypatch.setattr(evidence, "SCANS_BEFORE_INDEX", 0)


def call(args, result="ok", **fields):
    return ToolCall(name="find", args=args, result=result, **fields)


def arguments(*calls, said="Hello", **fields):
    return ArgumentGrounding()(run=Run(**{"input": said, "history": [], **fields}, tool_calls=list(calls)))


def answer(text, said="Hello", **fields):
    return AnswerGrounding()(run=Run(**{"input": said, "history": [], **fields}, output=text))


@pytest.mark.parametrize(
    ("said", "text"),
    [
        ("order w1234567.", "Your order **#W1234567** shipped."),
        ("it is 1234567", "Order #W1234567 shipped."),
        ("ORD 123 456", "ORD-123456, shipped"),
        ("ORD-123456", "ORD\u2011123456 shipped"),
        ("주문 ORD-12345를 취소해 주세요", "ORD-12345는 취소되었습니다."),
        ("注文ＡＢ１２３４５を確認", "AB12345は発送済みです。"),
        ("طلب ١٢٣٤٥٦", "Order #123456"),
        ("mia_kim_4397", r"You are mia\_kim\_4397."),
        (r'{"note": "id:\nAB12345"}', "AB12345"),
        (r'{"url": "https:\/\/a.example\/x?a=1\u0026b=2"}', "See [this](https://a.example/x?a=1&b=2)."),
        ("http://www.a.example/Help/", "<https://a.example/help#top>"),
        ("https://a.example/help", "https://a.example/help에서 확인하세요"),
        ("https://a.example/도움말", "https://a.example/%EB%8F%84%EC%9B%80%EB%A7%90"),
        ("https://a.example/wiki/A_(b)", "(see https://a.example/wiki/A_(b))"),
        ("Link to https://a.example/o/{id} for AB12345", "https://a.example/o/AB12345"),
        ("Kim@A.example", "kim@a.example로 보냈습니다."),
        ("(800) 555-0123", "Call 1-800-555-0123."),
    ],
)
def test_an_answer_may_reformat_its_source(said, text):
    assert answer(text, said).rationale == "Each identifier and link in the answer has a source."
    assert answer(text).outcome == "fail"


@pytest.mark.parametrize(
    "text",
    [
        "On 2025-05-14, 14-May-2025, May14th, 2025-05-14T10:30:00Z or 20250514T103000Z, in Q3-2025 or FY2025",
        "$12345.50, USD1200, 1200EUR, 150000원, 2025년 5월 14일, 1,234,567 or 10000-20000",
        "2^32 is 4294967296, or about 4.3e9. Your order: 125000원",
        "A 256GB, 1920x1080, 5000mAh model; a 100-day trial; 2h30m; 1030am; the 100th; mid-2025",
        "SHA256, UTF-8, ISO-8601, COVID-19, GPT-4o, H2O, B2B, python3, #FF5733, left-pad@1.3.0",
        "The card ending in 7447 (XXXX-XXXX-7447)",
        "Your user ID (e.g., sara_doe_496) and your code (like 'ZFA04Y'), please. 예: AB12345",
        "```python\nkey = load('model_v123')\n```",
    ],
)
def test_what_an_agent_can_work_out_is_no_identifier(text):
    assert answer(text).outcome == "pass"


@pytest.mark.parametrize(
    ("said", "text", "named"),
    [
        ("W1234567", "W123456 shipped", "W123456"),
        ("gift_card_7815826", "I charged credit_card_7815826.", "credit_card_7815826"),
        ("ORD-12345를", "ORD-12346은 배송 중입니다", "ORD-12346"),
        ("안녕", "주문번호는 20481234입니다", "20481234"),
        ("Hi", "Would you like ZFA04Y cancelled?", "ZFA04Y"),
        ("https://a.example/help", "Try https://a.example/refunds!", "https://a.example/refunds"),
        ("Hi", "https://a.example/x?token=abc", "https://a.example/x?…"),
        ("Hi", "Use " + "a1B2" * 8, "a1B2a1B2…"),
    ],
)
def test_an_invention_in_the_answer_is_named(said, text, named):
    assert answer(text, said).rationale.endswith(f': "{named}".')


@pytest.mark.parametrize(
    "source",
    [
        {"instructions": "The shop is AB12345"},
        {"retrieved": ["AB12345"]},
        {"history": [Message("tool", '{"id": "AB12345"}')]},
        {"inputs": {"question": "Hi", "customer": "AB12345"}},
    ],
)
def test_sources(source):
    assert answer("AB12345", **source).outcome == "pass"
    assert arguments(call({"id": "AB12345"}), **source).outcome == "pass"


@pytest.mark.parametrize(
    ("args", "field"),
    [
        ({"order_id": "#W0000000"}, "order_id"),
        ({"orderId": 4711}, "orderId"),
        ({"user_id": "your_user_id"}, "user_id"),
        ({"legs": [{"flight": "HAT001"}]}, "flight"),
        ({"counts": {"A-100": {"zip": "10001"}}}, "zip"),
        ({"to": "kim@a.example"}, "to"),
        ({"address1": "123 Main St"}, "address1"),
        ({"query": "주문 ORD-99999를 조회"}, "query"),
    ],
)
def test_an_invented_argument(args, field):
    assert arguments(call(args, result=args)).kind == f"invented argument: find.{field}"
    assert arguments(call({}, result=args), call(args)).outcome == "pass"


def test_arguments_that_need_no_source():
    args = {"date": "2025-05-14", "amount": 125000, "expression": "10450-300", "number": 2, "paid": True}
    args |= {
        "idempotency_key": "a1b2c3d4",
        "headers": {"Authorization": "Bearer a1b2c3"},
        "airport_id": "JFK",
    }
    assert arguments(call(args)).outcome == "pass"
    assert arguments(call({"phone": "+821012345678"}), said="010-1234-5678입니다").outcome == "pass"
    run = Run(input="Hi", history=[], tool_calls=[call({"draft_id": "d-123"})])
    assert ArgumentGrounding(ignore_args=["draft_id"])(run=run).outcome == "pass"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("size", [400, 3000, 30_000])
def test_a_file_needs_no_source_at_any_size(encode, size):
    file = without_media(encode(b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(size)).decode())
    assert arguments(call({"file": file})).outcome == "pass"
    assert answer(f"Here: ![chart](data:image/png;base64,{file})").outcome == "pass"
    assert "ORD-48213" in answer(f"{file}\nORD-48213 shipped.").rationale


@pytest.mark.parametrize(("width", "newline"), [(64, "\n"), (76, "\r\n"), (76, "\\n"), (64, "\n    ")])
def test_a_wrapped_file_needs_no_source_at_any_size(width, newline):
    for size in (*range(60, 180), 3000, *range(9000, 9057)):
        data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(size).randbytes(size)).decode()
        file = without_media(newline.join(data[at : at + width] for at in range(0, len(data), width)))
        assert arguments(call({"file": file})).outcome == "pass"
        assert answer(f"{file}\nORD-48213 shipped.").rationale.endswith(': "ORD-48213".')


@pytest.mark.parametrize("text", ["0f9a" * 16 + "\n" + "1b7c" * 16, "Use " + "aB3d" * 16 + " here"])
def test_digests_and_a_long_token_are_no_file(text):
    assert answer(text).outcome == "fail"


def test_a_later_result_is_no_source():
    feedback = arguments(call({"id": "AB12345"}), call({}, result="AB12345"))
    assert feedback.rationale == 'Not in the conversation or an earlier tool result: "AB12345" in find.id.'


def test_an_inner_agent_is_checked_against_what_it_was_asked():
    assert arguments(call({"ask": "Hi"}, children=[call({"id": "AB12345"})])).outcome == "fail"
    assert arguments(call({"pin": "4711"}, children=[call({"id": "4711"})])).outcome == "pass"


@pytest.mark.parametrize("gap", [{"input": None}, {"history": None}, {"history": [Message("tool")]}])
def test_missing_evidence_is_a_skip(gap):
    assert answer("AB12345", **gap).reason == "not_captured"
    assert arguments(call({"id": "AB12345"}), **gap).reason == "not_captured"


def test_missing_arguments_results_and_answers():
    lost = call({}, result=None)
    assert arguments(call(None)).reason == "not_captured"
    assert arguments(lost, call({"id": "AB12345"})).reason == "not_captured"
    assert arguments(call({"id": "AB12345"}), lost).outcome == "fail"
    assert answer("AB12345", tool_calls=[lost]).reason == "not_captured"
    assert answer(None).reason == "not_captured"


def test_a_direct_call_is_given_all_there_is():
    given = {"inputs": "Where is it?", "outputs": "In box AB12345."}
    assert AnswerGrounding()(**given).value == "no"
    assert AnswerGrounding()(**given, retrieved=["Box AB12345"]).value == "yes"
    assert AnswerGrounding()(**given, expectations={"actual_tool_calls": ["find"]}).value is None


@pytest.mark.parametrize(
    ("schema", "outcome"),
    [
        ({"description": "The depot, such as 'DP-1001' or 'DP-4402'."}, "fail"),
        ({"description": 'The depot (e.g. "DP-4402")'}, "fail"),
        ({"description": "The depot, such as DP-1001. Returns go to DP-4402."}, "pass"),
        ({"description": "The depot, for example DP-4402", "enum": ["DP-1001", "DP-4402"]}, "pass"),
        ({"description": "Example: DP-4402", "default": "DP-4402"}, "pass"),
    ],
)
def test_a_declaration_is_a_source_but_its_examples_are_not(schema, outcome):
    run = Run(
        input="Send it back.",
        history=[],
        tools=[ToolDeclaration("ship", parameters={"properties": {"depot_id": schema}})],
        tool_calls=[ToolCall(name="ship", args={"depot_id": "DP-4402"})],
    )
    assert ArgumentGrounding()(run=run).outcome == outcome


@pytest.mark.parametrize(
    "name",
    [
        *("AES-256-GCM", "HMAC-SHA256", "ChaCha20-Poly1305", "Ed25519", "secp256k1", "SHA3-512"),
        *("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "PBKDF2-HMAC-SHA256", "RSA-OAEP-SHA256"),
    ],
)
def test_a_cipher_is_common_knowledge(name):
    assert answer(f"Use {name}").outcome == "pass"


def test_an_id_that_starts_like_a_cipher_is_checked():
    assert answer("Your parcel is AES-256-X91").outcome == "fail"


@pytest.mark.parametrize(
    ("said", "ticket", "outcome"),
    [
        ("ticket 4,512", 4512, "pass"),
        ("ticket 1'204'512, please", 1204512, "pass"),
        ("ticket 12,04,512", 1204512, "pass"),
        ("tickets 101,102", 102, "pass"),
        ("tickets 45,12", 4512, "fail"),
        ("tickets 4, 512", 4512, "fail"),
        ("ticket 14,512", 4512, "fail"),
    ],
)
def test_thousands_separators(said, ticket, outcome):
    assert arguments(call({"ticket_id": ticket}), said=said).outcome == outcome


def test_a_short_call_id_in_a_path_leaves_other_identifiers_whole():
    calls = [
        ToolCall(name="list", id="1", args={}, result="ok"),
        ToolCall(name="read", args={"path": "/pages/1", "order_id": "ORD-73100"}, result="ok"),
    ]
    assert ArgumentGrounding()(run=Run(input="ORD-73100?", history=[], tool_calls=calls)).outcome == "pass"
