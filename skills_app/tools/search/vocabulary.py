"""The words of requests and of tools' descriptions, and which of them mean much the same."""

import functools
import re
from collections import defaultdict
from typing import Literal

from skills_app.knowledge.terms import terms_of

REMOVING = ("remov", "delet")

_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Search over documents drops these words, but they tell one operation from another.
_KEPT = frozenset({"get", "me", "my"})
_PARTICLES = frozenset({"up", "down", "on", "off", "out", "away", "over"})
_WORD = re.compile(r"[^\s_.,:;!?/()\[\]{}`'\"*#-]+")
_RE_PREFIX = re.compile(r"\b(re)-", re.IGNORECASE)
# What a request only passes on: a quotation, an address, a path, or a name that it gives.
_VALUE = re.compile(r'"[^"]*"|\S+[/@]\S+|\b(?:called|named|titled) \S+|\b(?:saying|says) .*')
_POLITE = re.compile(
    r"^\W*(?:(?:hi|hey|hello|please|(?:can|could|would|will) you|i(?:'d| would) like to"
    r"|(?:i|we) (?:want|need) to|help me|let's|how (?:do|can) i)\b\W*)+",
    re.IGNORECASE,
)
_QUESTION = re.compile(
    r"\W*(what|which|who|whose|when|where|how|is|are|was|were|has|have|did|do|does|any"
    r"|can|may|should|why)\b",
    re.IGNORECASE,
)

# Each line has what people say, and after the colon, the words that APIs use for it.
_READS = """
show, see, view, display, read, fetch, look up, tell, details, info, grab: get retrieve list read
get, list, check, give me, all: get retrieve list read
count, summarize, describe, inspect, print, pull up, bring up: get list
find, look for, search, query, locate: search list
grab, export, download: download
"""
_WRITES = """
add, new, make, open, start, set up, spin up, raise, file, register, generate, publish: create add
post, write, leave, send, share, submit, book, schedule: create add upload
attach, upload, store, save: create add upload
put, give, grant, assign, invite, insert, append, create: add create
change, edit, modify, fix, correct, rename, adjust, amend, make, set, configure, patch: update set
close, reopen, archive, resolve, dismiss, replace, overwrite, update: update set patch
delete, remove, drop, erase, destroy, trash, discard, get rid, clear, purge, wipe: delete remove
revoke, kick, take off, take down, take away, disband, detach, withdraw, off: remove delete
deregister, take out, strip, lift, undo: remove delete
stop, abort, halt, kill, shut down, terminate, end: cancel stop delete disable
turn on, switch on, activate, allow, require: enable create
turn off, switch off, deactivate, pause: disable delete
run, kick off, trigger, launch, execute, by hand, manually: trigger dispatch start run
retry, rerun, run again, restart, resend: rerun redeliver retry
let, allow: add set
choose, pick, select, specify: set select
approve, accept, reject, decline: review approve
hand over, hand, move: transfer move
copy, duplicate: copy clone fork
convert: render convert
limit, restrict: restriction limit
"""
_THINGS = """
my, i, myself, mine, logged in, signed in: authenticated current me
repo, repository, project, codebase: repository repo
org, organisation, organization, company: organization org
pr, prs: pull request
mr: merge request
ticket, bug, bug report: issue ticket
person, people, someone, developer, profile, account, who: user
who, people, staff: member
client, buyer: customer
bill: invoice billing
say, said, remark, reply, note: comment message
tag: label
label: tag
access, rights: permission collaborator
newest, most recent, last: latest
diff, difference, between: compare
ci, pipeline, build: workflow check
config, settings, preferences: configuration settings config
hook, callback: webhook
folder, dir: directory
doc, docs: document
picture, photo: image
mail: email
dm, chat: message conversation
env: environment
db: database
stats, metrics, analytics: statistics stats
quota, api calls, remaining: rate limit usage
react, emoji, thumbs up, like: reaction
invite, join: invitation
watch, subscribe, unsubscribe: subscription
password, credential: secret
changelog: notes
branch: ref
pay, cost, spend, charge: billing payment
policy, allowed: permission
"""
_ALL = _READS + _WRITES + _THINGS


def words_of(text: str) -> list[str]:
    """The stems of a text's words. A name such as `listPets` is two words."""
    words = _WORD.findall(_CAMEL_CASE.sub(" ", _RE_PREFIX.sub(r"\1", text)))
    return [stem for word in words for stem in _stems(word.lower())]


@functools.lru_cache(20_000)
def _stems(word: str) -> tuple[str, ...]:
    return (word,) if word in _KEPT else tuple(terms_of(word))


def undone(stem: str) -> str:
    """What a word such as "unfollow" takes back, if it may be such a word."""
    return stem[2:] if stem.startswith("un") and len(stem) >= 5 else ""


def values_in(text: str) -> set[str]:
    """The stems that occur only in values, which say little about the tool."""
    return set(words_of(text)) - set(words_of(_VALUE.sub(" ", text)))


def opening_of(text: str) -> str:
    """The stem of the first word, which is the verb of an order or of a tool's description."""
    return next((stem for word in _spoken(text)[:1] for stem in _stems(word)), "")


def intent_of(text: str) -> Literal["read", "write", ""]:
    """What the request's first words ask for, if they say."""
    verb = _verb_of(words := _spoken(text))
    if _QUESTION.match(" ".join(words)) or verb in _synonyms(_READS):
        return "read"
    return "write" if verb in _synonyms(_WRITES) else ""


def _spoken(text: str) -> list[str]:
    return _WORD.findall(_POLITE.sub("", _RE_PREFIX.sub(r"\1", text)).lower())


def _verb_of(words: list[str]) -> str:
    """The first word, with what completes it, as in "get rid of it" and "take the label off"."""
    first = _plain(words[0]) if words else ""
    particles = [*words[1:2], *(each for each in words[2:] if each in _PARTICLES)]
    phrases = (f"{first} {_plain(each)}" for each in particles)
    return next((each for each in phrases if each in _synonyms(_ALL)), first)


def meanings_in(text: str) -> dict[str, set[str]]:
    """Each stem or phrase of a request, with the other stems that an API may use for it."""
    text, words = _POLITE.sub("", text), _spoken(text)
    phrases = [" ".join(map(_plain, words[at : at + 2])) for at in range(len(words) - 1)]
    found = {stem: set[str]() for stem in words_of(text)}
    if " " in (verb := _verb_of(words)):  # Its first word alone may mean something else.
        found.pop(verb.partition(" ")[0], None)
    for phrase in dict.fromkeys([verb, *map(_plain, words[1:]), *phrases]):
        if others := _synonyms(_ALL).get(phrase):
            found[phrase] = others
    if _QUESTION.match(text):
        found["?"] = set(words_of("get list read"))
    return found


def _plain(word: str) -> str:
    return next(iter(_stems(word)), word)


@functools.cache
def _synonyms(table: str) -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for line in filter(None, table.splitlines()):
        said, _, used = line.partition(": ")
        for phrase in said.split(", "):
            found[" ".join(map(_plain, phrase.split()))].update(words_of(used))
    return dict(found)
