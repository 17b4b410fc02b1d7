"""The passages that a turn gets when its message leans on earlier ones."""

import re

import pytest

from tests.support.client import ok

PRODUCTS = "Aldo Brisa Corvo Duna Elmo Faro Gala Hexa Iris Juno Kilo Luma".split()  # noqa: SIM905
KINDS = {"Brisa": "toaster", "Corvo": "mixer"}
SHOP = "".join(
    f"# {name}\n## About\nThe {name} is a {KINDS.get(name, 'kettle')} for the home.\n"
    f"## Warranty\nCovered for {at + 2} years.\n## Price\nIt costs {at + 30} euros.\n"
    + (f"## Colours\nSold in {'red' if at % 2 else 'blue'}.\n" if name != "Corvo" else "")
    for at, name in enumerate(PRODUCTS)
)
POLICIES = "# Shipping\nParcels take three days.\n# Returns\nSend an item back for a refund."


@pytest.fixture
def shop(library, tenant):
    library.add({"shop.md": SHOP, "policies.md": POLICIES})
    tenant.skill(collections=["handbook"])
    return tenant


def places(tenant):
    """The headings of the passages in the last message that the model got."""
    return re.findall(r"^\[\w+\.\w+, (.*)\]$", tenant.last_request().texts("user")[-1], re.M)


def ask(tenant, *prompts, session="main", **fields):
    for prompt in prompts:
        tenant.chat.say(prompt, session, **fields)
    return places(tenant)


def test_follow_ups_keep_the_subject_until_it_changes(shop):
    ask(shop, "Tell me about the Brisa toaster")
    assert ask(shop, "How long is its warranty?")[0] == "Brisa > Warranty"
    assert ask(shop, "And the price?")[0] == "Brisa > Price"
    assert ask(shop, "Thanks!", "ok", "which colours")[0] == "Brisa > Colours"
    assert ask(shop, "Is it any good?")[0].startswith("Brisa")
    assert "Brisa" in str(ask(shop, "Is it cheaper than the Luma?"))

    assert "Brisa" not in str(ask(shop, "What about the Corvo?"))
    assert ask(shop, "How long is its warranty?")[0] == "Corvo > Warranty"
    assert ask(shop, "and the juno warranty?")[0] == "Juno > Warranty"
    assert ask(shop, "price?")[0] == "Juno > Price"
    assert ask(shop, "How long does it take to get a refund?")[0] == "Returns"
    assert "Juno" not in str(places(shop))


def test_a_new_subject_gets_what_it_would_get_alone(shop):
    prompts = "Is shipping free?", "Hello", "Is it true that Gala is red?", "Tell me a joke"
    for at, prompt in enumerate([*prompts, "My parcel got lost last week, where is it?"]):
        alone = ask(shop, prompt, session=f"alone{at}")
        assert ask(shop, "Tell me about the Brisa toaster", prompt, session=f"s{at}") == alone


@pytest.mark.parametrize(
    "section, opening, follow_ups",
    [
        ("Garantie", "Was kann der {}?", ["Wie lange gilt die Garantie?", "Und der Preis?"]),
        ("garantía", "háblame de {}", ["¿cuánto dura la garantía?", "¿y el precio?"]),
        ("保修", "介绍一下{}", ["保修多久", "价格呢"]),
    ],
)
def test_so_do_follow_ups_in_other_languages(library, tenant, section, opening, follow_ups):
    price = {"Garantie": "Preis", "garantía": "precio", "保修": "价格"}[section]
    names = "春风 夏雨 秋月 冬雪 山川 湖海 星辰 云雀".split() if section == "保修" else PRODUCTS  # noqa: SIM905
    text = "".join(f"# {name}\n## {section}\n24\n## {price}\n30\n" for name in names)
    library.add({"shop.md": text})
    tenant.skill(collections=["handbook"])
    for name in names[1], names[-1]:
        ask(tenant, opening.format(name))
        for prompt, heading in zip(follow_ups, (section, price), strict=True):
            assert ask(tenant, prompt)[0] == f"{name} > {heading}"


def test_a_follow_up_in_another_language_than_the_documents_gets_the_subject(shop):
    for at, prompt in enumerate(["它的保修期是多久", "Wie lange gilt die Garantie?"]):
        found = ask(shop, "Brisa", prompt, session=f"s{at}")
        assert found and all(place.startswith("Brisa") for place in found)


def test_the_subject_may_come_from_a_clients_history_or_from_an_answer(shop):
    for opening, answer in (
        ("Tell me about the Faro", "Gladly."),
        ("Any tips?", "Buy the **Faro**."),
    ):
        said = [("user", opening), ("assistant", answer), ("user", "And the price?")]
        said += [("assistant", "35 euros."), ("user", "How long is its warranty?")]
        messages = [{"role": role, "content": content} for role, content in said]
        body = {"model": shop.chat.defaults["skills"][0], "messages": messages}
        ok(shop.chat.post("/v1/chat/completions", body))
        assert places(shop)[0] == "Faro > Warranty"


def test_a_replaced_turn_does_not_count(shop):
    ask(shop, "Tell me about the Brisa toaster")
    replaced = shop.chat.say("Tell me about the Corvo mixer")
    assert ask(shop, "And the warranty?", replaces=replaced["run_id"])[0] == "Brisa > Warranty"


def test_a_code_stays_the_subject(library, tenant):
    parts = "".join(f"# PPR-{n}\nThe price is {n % 97} euros.\n" for n in range(5800, 5900))
    library.add({"parts.md": parts})
    tenant.skill(collections=["handbook"])
    assert ask(tenant, "Do you stock ppr 5862?", "And the price?")[0] == "PPR-5862"
    assert ask(tenant, "What about PPR-5807?", "How heavy is it?")[0] == "PPR-5807"
