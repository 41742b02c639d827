import pytest

from quantmill.credentials import redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at s3://KEY:se/cr+et@bucket/m.onnx now", "at s3://bucket/m.onnx now"),
        ("https://token@host/a", "https://host/a"),
        ("postgresql://me:p@ss@host:5432/db", "postgresql://host:5432/db"),
        (
            '{"m": "https://host/m.onnx?sig=abc&se=1", "n": 1}',
            '{"m": "https://host/m.onnx", "n": 1}',
        ),
        ("zip://m.onnx::sftp://me:pw@host/a.zip", "zip://m.onnx::sftp://host/a.zip"),
    ],
)
def test_secrets_are_dropped(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "hf://owner/repo@main/m.onnx",
        "http://host:8000/models/m@2.onnx",
        "s3://bucket/m?.onnx",
        "/data/a@b?c=d",
    ],
)
def test_other_text_stays(text):
    assert redact(text) == text
