"""The sentiment and the search terms of a user's text.

The terms are its first different words, in lower case, other than English stop words. Any script
works, but text without spaces is split only at punctuation.
"""

import re
from functools import cache
from string import punctuation
from types import SimpleNamespace

import msgspec
import regex

from sessionwire.logs import logger
from sessionwire.settings import Analysis

# VADER's time grows with the square of the word count, and it spells each emoji out in words.
SENTIMENT_CHARACTERS = 1000
SENTIMENT_WORDS = 200
NEUTRAL_WITHIN = 0.05

MAX_TERMS = 10
TERM_CHARACTERS = 64
SEARCHED_CHARACTERS = 10_000

# Marks belong to a word, as Hindi's vowels do, but don't start one, as they would after an emoji.
_WORD = regex.compile(r"[\p{L}\p{N}](?:[\p{L}\p{N}\p{M}\u200c]|'(?=\p{L}))*")
_ASCII_WORD = re.compile(r"[a-z0-9]+(?:'[a-z][a-z0-9]*)*")  # The same, and much faster.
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
    score = sentiment_score(text)
    if abs(score) < NEUTRAL_WITHIN:
        return "neutral"
    return "positive" if score > 0 else "negative"


def sentiment_score(text: str) -> float:
    vader, text = _vader(), text[:SENTIMENT_CHARACTERS]
    if not text.isascii():
        text = text.translate(vader.emoji_names)
    return vader.score(text.split()[:SENTIMENT_WORDS])


def search_terms(text: str) -> list[str]:
    terms: list[str] = []
    plain = text[:SEARCHED_CHARACTERS].lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    words = _ASCII_WORD.findall(plain) if plain.isascii() else (m[0] for m in _WORD.finditer(plain))
    for whole in words:
        if whole not in _STOP_WORDS and (word := whole[:TERM_CHARACTERS]) not in terms:
            terms.append(word)
            if len(terms) == MAX_TERMS:
                break
    return terms


class _Vader:
    """VADER's compound score. Its rules run only on the few words that they could change."""

    def __init__(self) -> None:
        # Its lexicons take time and memory, which a server with no analysis never spends.
        from vaderSentiment import vaderSentiment as vader

        self._analyzer = analyzer = vader.SentimentIntensityAnalyzer()
        self._lexicon: dict[str, float] = analyzer.lexicon
        self._boosters, self._has_some_capitals = vader.BOOSTER_DICT, vader.allcap_differential
        # Each rule needs one of these nearby, or an "n't". One word stands for a whole phrase.
        phrases = *vader.NEGATE, *vader.BOOSTER_DICT, *vader.SPECIAL_CASES, "no", "least", "this"
        self._modifiers = {max(phrase.split(), key=len) for phrase in phrases}
        self.emoji_names = {
            ord(emoji): f" {name} " for emoji, name in analyzer.emojis.items() if len(emoji) == 1
        }

    def score(self, tokens: list[str]) -> float:
        # A short token keeps its punctuation, since it may be an emoticon.
        words = [word if len(word := each.strip(punctuation)) > 2 else each for each in tokens]
        lowered, lexicon = " ".join(words).lower().split(), self._lexicon
        if lexicon.keys().isdisjoint(lowered):
            return 0
        valences = [
            self._valence(words, lowered, n) if word in lexicon else 0
            for n, word in enumerate(lowered)
        ]
        if "but" in lowered:
            valences = self._analyzer._but_check(lowered, valences)
        scores = self._analyzer.score_valence(list(filter(None, valences)), "".join(tokens))
        return float(scores["compound"])

    def _valence(self, words: list[str], lowered: list[str], n: int) -> float:
        """The rules look three words back, and two ahead."""
        start, end = max(0, n - 3), n + 3
        near = lowered[start:end]
        if self._modifiers.isdisjoint(near) and not (words[n].isupper() or "n't" in " ".join(near)):
            return self._lexicon[lowered[n]]
        if lowered[n] in self._boosters or lowered[n : n + 2] == ["kind", "of"]:
            return 0
        text = SimpleNamespace(
            words_and_emoticons=words[start:end], is_cap_diff=self._has_some_capitals(words)
        )
        return float(self._analyzer.sentiment_valence(0, text, words[n], n - start, [])[0])


_vader = cache(_Vader)
