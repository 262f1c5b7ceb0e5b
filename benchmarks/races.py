"""The list of races."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks import inputs


class Race(NamedTuple):
    title: str
    load: Callable
    settings: dict
    target: float = 2
    needs_folder: bool = False


_halves = partial(inputs.newsgroups, halves=True)
_TEXT = {"C": 10.0, "fit_intercept": False}
_L1 = {"l1_ratio": 1.0}

MAIN = {
    "tall": Race("Tall", inputs.tall, {}, 15),
    "raw": Race("Raw units (Adult)", inputs.adult, {}, 3),
    "small": Race("Small (breast cancer)", inputs.breast_cancer, {}, 3),
    "text": Race("Text, C=10 (newsgroups)", _halves, _TEXT, 2),
    "text-l1": Race("Text, L1, C=10 (newsgroups)", _halves, _TEXT | _L1, 3),
    "softmax": Race("Softmax (MNIST)", inputs.mnist, {}, 5),
    "softmax-text": Race(
        "Softmax, text, C=10 (newsgroups)", partial(inputs.newsgroups, halves=False), {"C": 10.0}, 5
    ),
}


def _matrix(name, raw=False, **settings):
    title = name + ", raw" * raw + ", L1" * ("l1_ratio" in settings)
    return Race(title, partial(inputs.matrix, name, raw=raw), settings, needs_folder=True)


def _text(name, **settings):
    title = f"{name}, C=10" + ", L1" * ("l1_ratio" in settings)
    return Race(
        title, partial(inputs.text, name, longest_gram=2), _TEXT | settings, needs_folder=True
    )


OTHERS = {
    "heavy": Race("Tall, heavy tails and rare flags", partial(inputs.tall, heavy=True), {}),
    "skin": _matrix("skin"),
    "spambase": _matrix("spambase", raw=True),
    "musk2": _matrix("musk2"),
    "musk2-l1": _matrix("musk2", **_L1),
    "hiva": _matrix("hiva", raw=True),
    "leukemia": _matrix("leukemia"),
    "leukemia-l1": _matrix("leukemia", **_L1),
    "shuttle": _matrix("shuttle"),
    "letter": _matrix("letter"),
    "covtype": _matrix("covtype_15k", raw=True),
    "reviews": _text("review_polarity"),
    "reviews-l1": _text("review_polarity", **_L1),
    "sentences": _text("sentence_polarity"),
    "phrases": _text("pros_cons"),
    "phrases-l1": _text("pros_cons", **_L1),
}
