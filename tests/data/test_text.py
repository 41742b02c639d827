import pytest

from quantmill.errors import BadInput
from tests.data.sets import all_feeds, interface, whole_set, write_tokenizer

TOKENS = ("int64", ["batch", "tokens"])
BERT = {"input_ids": TOKENS, "attention_mask": TOKENS, "token_type_ids": TOKENS}
EMBEDDINGS = {"hidden": ["batch", "tokens", 384]}


@pytest.fixture
def feeds(tmp_path):
    def read(model, size, name="t.csv", content="text,other\na b c,d\ne,a a\n", **text):
        (tmp_path / name).write_text(content)
        samples = whole_set(
            tmp_path / name, model, text={"tokenizer": write_tokenizer(tmp_path), **text}
        )
        return all_feeds(samples, size=size)

    return read


def column(feeds, name="input_ids"):
    return [feed[name].tolist() for feed in feeds]


def test_single_rows_are_not_padded_whatever_the_tokenizer_says(feeds):
    assert column(feeds(interface(**BERT), 1)) == [[[1, 4, 5, 6, 2]], [[1, 8, 2]]]


def test_a_batch_is_padded_to_its_longest_row(feeds):
    found = feeds(interface(**BERT), 2)
    assert column(found) == [[[1, 4, 5, 6, 2], [1, 8, 2, 3, 3]]]
    assert column(found, "attention_mask") == [[[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]]]


def test_without_a_mask_rows_are_never_padded_together(feeds):
    assert column(feeds(interface(x=TOKENS), 2), "x") == [[[1, 4, 5, 6, 2]], [[1, 8, 2]]]


def test_a_fixed_length_truncates_and_pads(feeds):
    found = feeds(interface(input_ids=("int32", [1, 4]), input_mask=("int32", [1, 4])), 2)
    assert column(found) == [[[1, 4, 5, 2]], [[1, 8, 2, 3]]]
    assert found[0]["input_mask"].dtype == "int32"


def test_a_cross_encoder_gets_a_pair_as_one_sequence(feeds):
    found = feeds(interface(**BERT), 1, pair="other")
    assert column(found)[1] == [[1, 8, 2, 4, 4, 2]]
    assert column(found, "token_type_ids")[1] == [[0, 0, 0, 1, 1, 1]]


def test_an_embedder_gets_a_pair_as_two_feeds(feeds):
    found = feeds(interface(EMBEDDINGS, **BERT), 1, pair="other")
    assert column(found)[2:] == [[[1, 8, 2]], [[1, 4, 4, 2]]]
    assert len(feeds(interface(EMBEDDINGS, **BERT), 1, pair="other", joint=True)) == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", '"a b\r\n\r\nc\r\n'),
        ("t.tsv", 'text\tn\n"a b\t1\n"c"\t2\n'),
        ("t.tsv", 'text\tn\n"""a\t\nb"\t1\nc\t2\n'),
        ("t.csv", 'My sentences\n\ntext\n"""a\nb"\nc\n'),
        ("t.jsonl", '{"text": "\\"a b"}\n{"text": "c"}'),
    ],
)
def test_every_format_of_text_gives_the_same_tokens(feeds, name, content):
    assert column(feeds(interface(**BERT), 1, name, content)) == [[[1, 0, 4, 5, 2]], [[1, 6, 2]]]


def test_a_decoder_gets_positions_and_an_empty_cache(feeds):
    cache = {"past_key_values.0.key": ["batch", 3, "past", 64], "past_1": [2, "b", 3, "past", 64]}
    model = interface(
        input_ids=TOKENS, attention_mask=TOKENS, position_ids=TOKENS, **cache,
        use_cache_branch=("bool", [1]),
    )  # fmt: skip
    (feed,) = feeds(model, 2, special_tokens=False)
    assert feed["position_ids"].tolist() == [[0, 1, 2], [0, 0, 0]]
    assert [feed[name].shape for name in cache] == [(2, 3, 0, 64), (2, 2, 3, 0, 64)]
    assert feed["use_cache_branch"].tolist() == [False]


def test_an_unquoted_comma_is_not_taken_for_a_column(feeds):
    with pytest.raises(BadInput, match=r"line 3 has 2 cells.*put quotes around text"):
        feeds(interface(**BERT), 1, content="text\na\nb, c\n")


def test_a_file_that_is_no_tokenizer_is_refused(feeds, tmp_path):
    with pytest.raises(BadInput, match=r"It must be a tokenizer\.json"):
        feeds(interface(**BERT), 1, tokenizer=tmp_path / "t.csv")


def test_a_blank_text_is_refused_but_one_of_a_pair_may_be(feeds):
    content = "text,other\na,b\n ,c\n"
    with pytest.raises(BadInput, match="line 3: text is empty"):
        feeds(interface(**BERT), 1, content=content)
    assert len(feeds(interface(**BERT), 1, content=content, pair="other", joint=True)) == 2
