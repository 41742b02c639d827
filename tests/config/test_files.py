import pytest

from quantmill.config.files import read_document
from quantmill.errors import BadInput

BOMB = "a0: &a0 {k: x}\n" + "".join(
    f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}\n" for n in range(1, 12)
)


def test_yaml_reads_as_people_mean_it(tmp_path):
    (tmp_path / "f.yaml").write_bytes(b"\xef\xbb\xbfa: 1e-3\r\n\r\nb: 2027-01-03\r\nc: no\r\n")
    assert read_document(tmp_path / "f.yaml") == {"a": 0.001, "b": "2027-01-03", "c": "no"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.yaml", "a: 1\nb:\n\tc: 2", "line 3, column 1 is not valid YAML"),
        ("f.yaml", "a: 1\na: 2", 'line 2.*duplicate key "a"'),
        ("f.yaml", "a: !!python/name:os.getcwd", "not valid YAML"),
        ("f.yaml", "[" * 500, "deeper than the limit"),
        ("f.yaml", "a: &a [*a]", "deeper than the limit"),
        ("f.yaml", BOMB, "expands to more than the limit"),
        ("f.yaml", f"[&a {'x' * 9999}{', *a' * 200}]", "expands to more than the limit of 1 MB"),
        ("f.yaml", "#" * (2 << 20), "larger than the limit of 1 MB"),
        ("f.json", '{"a": 1,\n}', "line [12].* is not valid JSON"),
        ("f.json", '{"a": 1, "a": 2}', "key a twice"),
        ("f.json", "[" * 100_000, "deeper than the limit"),
        ("f.json", "[" * 40 + "]" * 40, "deeper than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_or_oversized_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(BadInput, match=f"{name}.*{message}"):
        read_document(tmp_path / name)
