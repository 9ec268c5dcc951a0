"""Ranks short texts against a query: BM25 over words, fused with the cosine similarity of any vectors."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

Vector = Sequence[float]

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"  # kana and Chinese characters
_RUNS = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")

BM25_K1 = 1.2
BM25_B = 0.75
FUSION_OFFSET = 60  # the k of reciprocal rank fusion
MIN_SIMILARITY = 0.2


def rank(
    query: str, texts: Sequence[str], query_vector: Vector | None, vectors: Sequence[Vector | None]
) -> list[int]:
    """The indexes of the texts that match at all, best first, and the newer first among equals."""
    scorings = [_word_scores(query, texts)]
    if query_vector is not None:
        similarities = (_cosine(query_vector, vector) for vector in vectors)
        scorings.append([similarity if similarity >= MIN_SIMILARITY else 0 for similarity in similarities])
    fused: dict[int, float] = {}
    for scores in scorings:
        matches = sorted(((score, index) for index, score in enumerate(scores) if score > 0), reverse=True)
        for place, (_, index) in enumerate(matches):
            fused[index] = fused.get(index, 0) + 1 / (FUSION_OFFSET + place)
    return sorted(fused, key=lambda index: (fused[index], index), reverse=True)


def _terms(text: str) -> Counter[str]:
    """Words; and for scripts without spaces, each character and each pair."""
    terms: Counter[str] = Counter()
    for unspaced, word in _RUNS.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            terms[word.removesuffix("s") if len(word) > 3 else word] += 1
        terms.update(unspaced)
        terms.update(unspaced[index : index + 2] for index in range(len(unspaced) - 1))
    return terms


def _word_scores(query: str, texts: Sequence[str]) -> list[float]:
    documents = [_terms(text) for text in texts]
    average = sum(document.total() for document in documents) / len(documents) or 1
    scores = [0.0] * len(documents)
    for term in _terms(query):
        containing = [index for index, document in enumerate(documents) if term in document]
        idf = math.log(1 + (len(documents) - len(containing) + 0.5) / (len(containing) + 0.5))
        for index in containing:
            count, length = documents[index][term], documents[index].total() / average
            scores[index] += idf * count / (count + BM25_K1 * (1 - BM25_B + BM25_B * length))
    return scores


def _cosine(a: Vector, b: Vector | None) -> float:
    if b is None or len(a) != len(b):  # stored with no embedder, or with a different one
        return 0
    return sum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b) or 1)
