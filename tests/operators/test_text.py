import itertools

import numpy as np
import pytest

from operators.harness import FORMS, Node, ints, microsoft, sample

TEXTS = ["", "a", "ab  abc,d", " über-٣ x_1 ", "a{b}[c]&&<d>", "AB\tab\n", "--~", "αβγ 12"]
PATTERNS = [
    r"\w+",
    r"\b\w\w+\b",
    r"[\W\d]+",
    r"\S*",
    r"\s+|,",
    r"a|ab|abc",
    r"(?i)a.*?",
    r"\pL+",
    r"\p{^Greek}+",
    r"[[:alpha:][]+",
    r"[]a&&<{}]+",
    r"[--~]+",
    r"[+--]+",
    r"a{b}.*\<d\>",
    r"\Q[c]\E|\141{1,2}|\x{fc}",
    r"^a|d$",
]


def strings(*values):
    return np.array(values, object)


def tokenizer(x, mark=0, mincharnum=1, **rule):
    return Node(
        "Tokenizer", 1, x, domain="com.microsoft", mark=mark, mincharnum=mincharnum, pad_value="#", **rule
    )


def test_string_concat(rng):
    for shapes in ((2, 3), (3,)), ((2, 1), (1, 3)), ((), ()), ((0, 2), (1,)):
        a, b = (sample(rng, shape, object) for shape in shapes)
        Node("StringConcat", 20, a, b).gives(np.asarray(a + b, object))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_regular_expressions_mean_what_they_do_to_re2(pattern):
    texts = strings(*TEXTS, "ab", "abc", "12", "über", ",-", "[c]", "aa")
    Node("RegexFullMatch", 20, texts, pattern=pattern).matches_onnxruntime(forms=FORMS[:1])
    for shortest in 1, 2:
        tokenizer(texts, 0, shortest, tokenexp=pattern).matches_onnxruntime(forms=FORMS[:1])
        if "*" not in pattern:
            tokenizer(texts, 0, shortest, separators=[pattern]).matches_onnxruntime(forms=FORMS[:1])


@pytest.mark.parametrize("pattern", ["a)(b", "[a", "x\\", r"(?<=a)b", r"\p{", "a{9999}{9999}"])
def test_invalid_regular_expressions(pattern):
    Node("RegexFullMatch", 20, strings("a"), pattern=pattern).fails("its regular expression .* is not valid")


@pytest.mark.parametrize("mark", [0, 1])
def test_tokenizer(mark):
    for rule in {"separators": [""]}, {"tokenexp": "."}, {"separators": [" ", "b"]}, {"tokenexp": "[a-z]+"}:
        tokenizer(strings(*TEXTS).reshape(2, 4), mark, **rule).matches_onnxruntime()
    tokenizer(strings("", " "), mark, separators=[" "]).matches_onnxruntime()
    tokenizer(strings(), mark, tokenexp="a").gives(np.empty((0, 0), object))
    tokenizer(strings("a"), mark).fails("exactly one of")


@pytest.mark.parametrize("delimiter", [None, "", " ", "ab"])
def test_string_split(delimiter):
    for most in None, 0, 1, 5:
        lists = [
            (text if delimiter else text.strip()).split(delimiter or None, -1 if most is None else most)
            for text in TEXTS
        ]
        parts = [parts + [""] * (max(map(len, lists)) - len(parts)) for parts in lists]
        node = Node("StringSplit", 20, strings(*TEXTS), outputs=2, delimiter=delimiter, maxsplit=most)
        node.gives(strings(*parts), ints(*map(len, lists)))


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
def test_string_normalizer(action):
    for x in strings("The", "the", "", "Cat sat"), strings(["the", "the"]):
        for words, sensitive in itertools.product([None, ["the", "sat"]], [0, 1]):
            attributes = {"case_change_action": action, "stopwords": words, "is_case_sensitive": sensitive}
            Node("StringNormalizer", 10, x, locale="C", **attributes).matches_onnxruntime()
    Node("StringNormalizer", 10, strings(["a"], ["b"])).fails("must be a vector or one row")


def test_case_follows_unicode():
    x = strings("ÉΣ", "Iİ")
    for locale, expected in ("C", [text.lower() for text in x]), ("tr_TR", ["éς", "\u0131i"]):
        Node("StringNormalizer", 10, x, case_change_action="LOWER", locale=locale).gives(strings(*expected))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64, object])
def test_tf_idf_vectorizer(mode, dtype, rng):
    for shape in (9,), (3, 8), (2, 1), (2, 0):
        grams = [rng.permutation(list(itertools.product(range(3), repeat=n)))[: 2 * n] for n in (1, 2, 3)]
        pool, x = np.concatenate([each.ravel() for each in grams]), rng.integers(0, 4, shape)
        attributes = {"pool_int64s": pool.tolist()}
        if dtype is object:
            attributes, x = {"pool_strings": pool.astype(str).tolist()}, x.astype(str)
        least, most = sorted(rng.integers(1, 4, 2).tolist())
        attributes |= {
            "min_gram_length": least,
            "max_gram_length": most,
            "max_skip_count": int(rng.integers(3)),
        }
        attributes |= {"mode": mode, "ngram_counts": [0, 2, 10]}
        for columns, weights in (
            (rng.permutation(15)[:12].tolist(), None),
            (range(12), rng.random(12).tolist()),
        ):
            node = Node(
                "TfIdfVectorizer", 9, x.astype(dtype), ngram_indexes=columns, weights=weights, **attributes
            )
            node.matches_onnxruntime()


def test_tf_idf_weights_are_in_the_order_of_the_pool():
    attributes = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "mode": "TFIDF"}
    attributes |= {"pool_int64s": [7, 8], "ngram_counts": [0], "ngram_indexes": [2, 0], "weights": [0.5, 3.0]}
    Node("TfIdfVectorizer", 9, ints(7, 8, 7), **attributes).gives(np.array([3, 0, 1], np.float32))
    for change, message in ({"ngram_counts": [0, 1]}, "whole 2-grams"), ({"pool_int64s": [7, 7]}, "twice"):
        Node("TfIdfVectorizer", 9, ints(7), **attributes | change).fails(message)


@pytest.mark.parametrize("dtype", [object, np.int32, np.uint64, np.float32, np.float64])
@pytest.mark.parametrize("positive", [0, 1])
def test_murmur_hash(dtype, positive, rng):
    microsoft("MurmurHash3", sample(rng, (3, 4), dtype), seed=-5, positive=positive).matches_onnxruntime()
