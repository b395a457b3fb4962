"""What the articles of the simulated news site are about: their titles and their tags."""

from itertools import product
from typing import NamedTuple

import numpy as np

from leafclick.logs.simulators.draws import pick
from leafclick.schema import Array

TOPICS, TAGS_A_TOPIC, MOST_TAGS = 12, 4, 3
TAGS = TOPICS * TAGS_A_TOPIC
_GENERAL_WORDS, _WORDS_A_TOPIC = 1000, 40
_SHORTEST_TITLE, _LONGEST_TITLE = 5, 11
_TOPICAL_WORDS, _TOPICAL_TAGS = 0.25, 0.6  # the shares that come from the article's own topic
_SYLLABLES = [consonant + vowel for consonant, vowel in product("bdfgklmnprstvz", "aeiou")]


class Titles(NamedTuple):
    texts: list[str]
    appeal: Array  # the sum of the words' effects, with a variance of about 1


def write_titles(topics: Array, rng: np.random.Generator) -> Titles:
    """Titles of made-up words, whose frequencies follow Zipf's law. Every word has an effect."""
    size = _GENERAL_WORDS + TOPICS * _WORDS_A_TOPIC
    spellings = rng.choice(["".join(pair) for pair in product(_SYLLABLES, repeat=2)], size, False)
    effects = rng.normal(size=size)
    lengths = rng.integers(_SHORTEST_TITLE, _LONGEST_TITLE + 1, len(topics))
    article = np.repeat(np.arange(len(topics)), lengths)
    general = _zipf(_GENERAL_WORDS, len(article), rng)
    first_of_topic = _GENERAL_WORDS + topics[article] * _WORDS_A_TOPIC
    topical = first_of_topic + _zipf(_WORDS_A_TOPIC, len(article), rng)
    words = np.where(rng.random(len(article)) < _TOPICAL_WORDS, topical, general)
    titles = np.split(spellings[words], np.cumsum(lengths)[:-1])
    appeal = np.bincount(article, effects[words]) / np.sqrt(lengths)
    return Titles([" ".join(title).capitalize() for title in titles], appeal)


def _zipf(choices: int, draws: int, rng: np.random.Generator) -> Array:
    return pick(1 / np.arange(1, choices + 1), rng.random(draws))


def choose_tags(topics: Array, rng: np.random.Generator) -> Array:
    """Whether each article has each tag. It has one to three, mostly those of its topic."""
    article = np.repeat(np.arange(len(topics)), rng.integers(1, MOST_TAGS + 1, len(topics)))
    topical = topics[article] * TAGS_A_TOPIC + rng.integers(TAGS_A_TOPIC, size=len(article))
    general = rng.integers(TAGS, size=len(article))
    tagged = np.zeros((len(topics), TAGS), bool)
    tagged[article, np.where(rng.random(len(article)) < _TOPICAL_TAGS, topical, general)] = True
    return tagged
