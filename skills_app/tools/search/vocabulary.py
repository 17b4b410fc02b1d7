"""The words of requests and of tools' descriptions, and which of them mean much the same."""

import functools
import re
from collections import defaultdict

from skills_app.knowledge.terms import terms_of

_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Search over documents drops these words, but they tell one operation from another.
_KEPT = frozenset({"get", "me", "my"})
_WORD = re.compile(r"[^\s_.,:;!?/()\[\]{}`'\"*#-]+")
_RE_PREFIX = re.compile(r"\b(re)-", re.IGNORECASE)
_QUESTION = re.compile(
    r"\W*(what|which|who|whose|when|where|how|is|are|was|were|has|have|did|do|does|any)\b", re.I
)

# Each line has what people say, and after the colon, the words that APIs use for it.
_ACTIONS = """
add, new, make, open, start, set up, spin up, raise, file, register, generate, publish: create add
post, write, leave, send, share, submit, book, schedule: create add upload
attach, upload, store, save: create add upload
put, give, grant, assign, invite, insert, append, create: add create
change, edit, modify, fix, correct, rename, adjust, amend, make, set, configure, patch: update set
close, reopen, archive, resolve, dismiss, replace, overwrite, update: update set patch
delete, remove, drop, erase, destroy, trash, discard, get rid, clear, purge, wipe: delete remove
revoke, kick, take off, take away, disband, detach, withdraw, off: remove delete
show, see, view, display, read, fetch, look up, tell, details, info, grab: get retrieve list read
get, list, check, give me, all: get retrieve list read
find, look for, search, query, locate: search list
stop, abort, halt, kill, shut down, terminate, end: cancel stop delete
turn on, switch on, activate, allow, require: enable create
turn off, switch off, deactivate, pause: disable delete
run, kick off, trigger, launch, execute, by hand, manually: trigger dispatch start run
retry, rerun, run again, restart, resend: rerun redeliver retry
grab, export, save: download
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
"""


def words_of(text: str) -> list[str]:
    """The stems of a text's words. A name such as `listPets` is two words."""
    words = _WORD.findall(_CAMEL_CASE.sub(" ", _RE_PREFIX.sub(r"\1", text)))
    return [stem for word in words for stem in _stems(word.lower())]


@functools.lru_cache(20_000)
def _stems(word: str) -> tuple[str, ...]:
    return (word,) if word in _KEPT else tuple(terms_of(word))


def is_question(text: str) -> bool:
    return bool(_QUESTION.match(text))


def meanings_in(text: str) -> dict[str, set[str]]:
    """Each stem or phrase of a request, with the other stems that an API may use for it."""
    words = _WORD.findall(_RE_PREFIX.sub(r"\1", text).lower())
    phrases = [" ".join(map(_plain, words[at : at + 2])) for at in range(len(words) - 1)]
    found = {stem: set[str]() for stem in words_of(text)}
    for phrase in dict.fromkeys([*map(_plain, words), *phrases]):
        if others := _synonyms().get(phrase):
            found[phrase] = others
    if is_question(text):
        found["?"] = set(words_of("get list read check"))
    return found


def _plain(word: str) -> str:
    return next(iter(_stems(word)), word)


@functools.cache
def _synonyms() -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for line in filter(None, (_ACTIONS + _THINGS).splitlines()):
        said, _, used = line.partition(": ")
        for phrase in said.split(", "):
            found[" ".join(map(_plain, phrase.split()))].update(words_of(used))
    return dict(found)
