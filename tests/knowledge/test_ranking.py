"""Identifiers and short words are found, whatever the embedding model makes of them."""

import random
import string
import zlib

import pytest

from skills_app.knowledge.embedding.local import Local
from skills_app.knowledge.embedding.model import MINILM
from skills_app.knowledge.identifiers import identifier_terms, identifiers_in
from skills_app.knowledge.index import words
from skills_app.knowledge.models import TERMS_FORMAT, Chunk, DocumentVersion, renew_old_terms
from tests.support.waiting import until

UUID = "3f2b8c1e-9a4d-4e7b-8c55-0d1f6a7b9e2"
# Each identifier, with others that are easily taken for it.
NEIGHBOURS = {
    "PPR-5862": ["PPR-58620", "PPR-5862-B", "XPPR-5862", "PPR-586", "QQR-5862"],
    "A.12/7": ["A.7/12", "B.12/7", "A.12/70", "A.12.7"],
    "v2.10.3": ["v2.3.10", "v2.10.30", "v2.10.3-rc1", "v3.10.2"],
    "ERR_CONN_42": ["ERR_CONN_420", "CONN_ERR_42", "ERR_CONN_RESET_42"],
    "ERR_NO_ROUTE": ["ERR_NO_ROUTES", "NO_ROUTE_ERR"],
    "ann.lee@example.com": ["lee.ann@example.com", "jo.ann.lee@example.com"],
    f"{UUID}0": [f"{UUID}1"],
    "4821377": ["48213770", "4821377.5", "X-4821377"],
    "IT-77": ["US-77", "IT-770"],
}
CHATTY = "Hi, sorry to bother you, but can you tell me how much {} is these days? Thanks"


@pytest.fixture
def noise(endpoint):
    """Makes the vectors say nothing about their texts."""

    def answer(body):
        draws = (random.Random(zlib.crc32(text.encode())) for text in body["input"])
        vectors = [[draw.random() for _ in range(8)] for draw in draws]
        return 200, {"data": [{"index": at, "embedding": each} for at, each in enumerate(vectors)]}

    endpoint.before = answer


def sections(texts):
    return "".join(f"# Entry\n{text}\n" for text in texts)


def texts(library, query, **fields):
    return [each["text"] for each in library.search(query, limit=6, **fields)["data"]]


def test_an_identifier_of_any_shape_comes_first_among_many(library, tenant, noise):
    names = [name for wanted, others in NEIGHBOURS.items() for name in (*others, wanted)]
    # Every piece of the identifiers is so common that the word index does not list its matches.
    filler = [f"PPR {n}x, 12, 7, v2, 10, 3, err, conn, 42, example, com" for n in range(1010)]
    chat = [f"Sorry to bother you these days, {n}y." for n in range(8)]
    others = ["Ticket 417 is open.", "See example.org/kb/KX-4471/fit", "Model ZT 900 is sold."]
    library.add({"parts.md": sections([*filler, *chat, *others, *map("Item {}.".format, names)])})

    for wanted in NEIGHBOURS:
        for mode in "hybrid", "text":
            assert texts(library, CHATTY.format(wanted), mode=mode)[0] == f"Item {wanted}."
    for typed, wanted in {
        "ppr 5862": "Item PPR-5862.",
        "ppr5862": "Item PPR-5862.",
        "(PPR\u20115862)": "Item PPR-5862.",
        "PPR 5862 B": "Item PPR-5862-B.",
        "err conn 42": "Item ERR_CONN_42.",
        "请问\uff30\uff30\uff32-5862多少钱": "Item PPR-5862.",
        "KX-4471": others[1],
        "ZT-900": others[2],
        f"{'pasted text ' * 200} A.12/7 {'more of it ' * 200}": "Item A.12/7.",
    }.items():
        assert texts(library, CHATTY.format(typed))[0] == wanted, typed
    assert others[0] in texts(library, CHATTY.format("417"))

    tenant.skill(collections=["handbook"])
    tenant.chat.say(CHATTY.format(", ".join(NEIGHBOURS)))
    [message] = tenant.last_request().texts("user")
    assert [wanted for wanted in NEIGHBOURS if f"Item {wanted}.\n" not in message] == []


def test_a_frequent_code_leaves_room_for_another_and_for_the_rest_of_the_question(library):
    manual = [f"The X2000 has feature f{n}." for n in range(20)]
    library.add({"manual.md": sections([*manual, "B-1177 is a belt.", "Refunds take 14 days."])})
    found = texts(library, "Are there refunds for X2000 and B-1177?")
    assert "B-1177 is a belt." in found[:2] and "Refunds take 14 days." in found


def test_a_quantity_does_not_displace_the_answer(library):
    library.add({"a.md": sections(["Covered for 2 years.", "Broken toasters earn refunds."])})
    assert texts(library, "Refunds for 2 broken toasters?")[0] == "Broken toasters earn refunds."


def test_one_character_finds_its_passage_in_any_script(library, noise):
    passages = {
        ("猫", "请问猫怎么养"): "我们的小猫每天吃两次饭。",
        ("茶",): "商店也出售绿茶",
        ("犬", "犬はどこ"): "子犬の散歩は朝です。",
        ("ゑ",): "昔はゑびすと書いた。",
        ("책", "책은 어디"): "책을 반납하세요.",
        ("งู", "ง"): "มีงูในสวน",
        ("恤", "T恤"): "纯棉T恤打折",
        ("𠮷",): "𠮷田さんの席",
    }
    filler = [f"第{n}号仓库在北京。" for n in range(30)]
    library.add({"notes.md": sections([*filler, *passages.values()])})
    for queries, passage in passages.items():
        for query in queries:
            assert texts(library, query, mode="text")[0] == passage
            assert passage in texts(library, query)[: 1 if query in passage else 6], query


def test_a_particle_does_not_outweigh_the_one_character_that_is_asked_for(library):
    fish, others = "这家饭店的鱼很新鲜。", ["上海有办公室。", "你好吗", "他在哪", "他是谁"]
    library.add({"notes.md": sections([*others, fish])})
    for query in "有鱼吗", "鱼在哪", "你们有没有鱼":
        assert texts(library, query, mode="text") == [fish], query
    assert texts(library, "有", mode="text") == [others[0]]


@pytest.mark.once
def test_the_english_model_is_not_asked_about_other_scripts():
    english, other = Local(MINILM), Local("a multilingual model")
    assert english.understands("Où est le café 茶?") and other.understands("猫")
    assert not english.understands("猫") and not english.understands("Где мой заказ A1?")


def test_stored_passages_get_new_terms_without_being_embedded_again(library, endpoint):
    filler = [f"Note n{n}." for n in range(70)]
    [document] = library.add({"old.md": sections([*filler, "小猫吃饭 refunds A.12/7"])})
    version = DocumentVersion.objects.filter(document=document["id"])
    assert version.get().terms_format == TERMS_FORMAT
    chunk = Chunk.objects.get(version__in=version, text__contains="refunds")
    chunk.terms = "old entri 小猫 猫吃 吃饭 refund 12 7"  # As version 0.1.0 stored it.
    chunk.save()
    words.replace(version.get().index_id, [chunk])
    version.update(terms_format=0)
    asked = len(endpoint.asked)
    for query in "refunds", "A.12/7", "小猫":
        assert texts(library, query, mode="text") == [chunk.text]
    assert texts(library, "猫", mode="text") == []

    renew_old_terms()
    until(lambda: version.get().terms_format == TERMS_FORMAT, "the new terms")
    assert texts(library, "猫", mode="text") == [chunk.text]
    assert len(endpoint.asked) == asked


@pytest.mark.once
def test_any_token_is_looked_up_by_a_term_that_its_passage_has():
    draw = random.Random(17)
    for _ in range(500):
        parts = [
            "".join(draw.choices(string.ascii_letters + string.digits * 4 + "éßİ", k=size))
            for size in draw.choices(range(1, 9), k=draw.randint(2, 6))
        ]
        token = "".join(part + draw.choice("-_./:@#") for part in parts)[:-1]
        held = set(identifier_terms(f"| {token} | 12 |"))
        [identifier] = identifiers_in(f'Is "{token}" in stock?')
        assert any(held.issuperset(each.terms) for each in identifier.whole), token
