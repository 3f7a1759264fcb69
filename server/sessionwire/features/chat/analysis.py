"""The sentiment and the search terms of a user's text."""

import logging
from functools import cache

import msgspec
import regex

from sessionwire.settings import Analysis

logger = logging.getLogger("sessionwire")

# VADER's time grows with the square of the word count, and it spells each emoji out in words.
SENTIMENT_CHARACTERS = 1000
SENTIMENT_WORDS = 200
NEUTRAL_WITHIN = 0.05

MAX_TERMS = 10
TERM_CHARACTERS = 64
SEARCHED_CHARACTERS = 10_000

# Marks belong to a word, as Hindi's vowels do, but don't start one, as they would after an emoji.
_WORD = regex.compile(r"[\p{L}\p{N}](?:[\p{L}\p{N}\p{M}\u200c]|'(?=\p{L}))*")
_STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are aren't as at be because been before being both
    but by can can't cannot could couldn't did didn't do does doesn't doing don't each for from
    had has hasn't have haven't having he he's her here hers him his how i i'd i'll i'm i've if in
    into is isn't it it's its just let's may me might more most must my no nor not of off on only
    or other our ours out over please shall she she's should shouldn't so some such than that
    that's the their theirs them then there there's these they they're this those to too under up
    us very was wasn't we we'll we're we've were weren't what what's when where which while who
    whom whose why will with won't would wouldn't you you'd you'll you're you've your yours
    """.split()  # noqa: SIM905
)


def analyze(text: str, analysis: bool | Analysis) -> tuple[str | None, list[str]]:
    """Run the app's analysis if it gave one, and otherwise ours."""
    if not callable(analysis):
        return sentiment(text), search_terms(text)
    try:
        found: tuple[str | None, list[str]]
        found = msgspec.convert(analysis(text), tuple[str | None, list[str]])
    except Exception:
        logger.exception("The analysis must return (sentiment, terms). The message goes without.")
        return None, []
    return found


def sentiment(text: str) -> str:
    vader = _vader()
    words = text[:SENTIMENT_CHARACTERS].translate(vader.emoji_names).split()
    score = vader.scores(" ".join(words[:SENTIMENT_WORDS]))["compound"]
    if abs(score) < NEUTRAL_WITHIN:
        return "neutral"
    return "positive" if score > 0 else "negative"


def search_terms(text: str) -> list[str]:
    terms: list[str] = []
    plain = text[:SEARCHED_CHARACTERS].lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    for match in _WORD.finditer(plain):
        word = match[0][:TERM_CHARACTERS]
        if word not in _STOP_WORDS and word not in terms:
            terms.append(word)
            if len(terms) == MAX_TERMS:
                break
    return terms


class _Vader:
    def __init__(self) -> None:
        # Its lexicons take time and memory, which a server with no analysis never spends.
        from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

        analyzer = SentimentIntensityAnalyzer()
        self.scores = analyzer.polarity_scores
        self.emoji_names = {
            ord(emoji): f" {name} " for emoji, name in analyzer.emojis.items() if len(emoji) == 1
        }


_vader = cache(_Vader)
