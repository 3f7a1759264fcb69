"""The analysis takes short cuts, and has to give what the long way gives."""

import random

import regex
from vaderSentiment import vaderSentiment as vader

from sessionwire.features.chat.analysis import search_terms, sentiment_score

ANALYZER = vader.SentimentIntensityAnalyzer()
EMOJI = [emoji for emoji in ANALYZER.emojis if len(emoji) == 1]
RULE_WORDS = "no or nor but least at very never so this without doubt kind of shan't've"
VOCABULARIES = [
    list(ANALYZER.lexicon),
    [*vader.NEGATE, *vader.BOOSTER_DICT],
    [*vader.SPECIAL_CASES, "kind of", "sort of", "just enough", "at least", "without doubt"],
    RULE_WORDS.split(),
    ["good", "bad", "the", "kettle", "a", "12", "İyi", "ΟΔΟΣ", ":)", "!", "??", "😀", "💔"],
    ["parcel", "is", "here", "great"],
]


def by_vader(text):
    spelled = "".join(f" {ANALYZER.emojis[c]} " if c in ANALYZER.emojis else c for c in text)
    return ANALYZER.polarity_scores(" ".join(spelled.split()))["compound"]


def test_the_score_is_vaders():
    rng = random.Random(1)

    def word():
        text = rng.choice(rng.choice(VOCABULARIES))
        text = rng.choices([text, text.upper(), text.title()], [8, 1, 1])[0]
        return text + rng.choices([" ", ", ", "! ", "?\n", ""], [12, 1, 1, 1, 1])[0]

    texts = ["".join(word() for _ in range(rng.randrange(12))) for _ in range(3000)]
    for text in texts + [f"not{emoji}good" for emoji in EMOJI]:
        assert sentiment_score(text) == by_vader(text), text


def test_ascii_text_has_the_same_terms_as_any_other():
    rng = random.Random(1)
    word = regex.compile(r"[\p{L}\p{N}](?:[\p{L}\p{N}\p{M}\u200c]|'(?=\p{L}))*")
    for _ in range(2000):
        text = "".join(rng.choices("xyZ19''  _-.\n", k=rng.randrange(60)))
        expected = list(dict.fromkeys(word.findall(text.lower())))[:10]
        assert search_terms(text) == search_terms(f"{text} …") == expected, text
