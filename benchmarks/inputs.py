"""The preprocessing that the peers, the float pass and the scoring share.

It is written apart from Quantmill's own, so a fault there shows as error here.
"""

import csv

import numpy as np

from benchmarks.catalog import CROP, MAX_TOKENS, RESIZE


def read_rows(table):
    with table.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def table_of(model, data, part):
    return data / model.dataset / f"{part}.csv"


def read_image(path, mean, std):
    from PIL import Image

    image = Image.open(path).convert("RGB")
    shortest = min(image.size)
    width, height = (side * RESIZE // shortest for side in image.size)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    left, top = (width - CROP) // 2, (height - CROP) // 2
    pixels = np.asarray(image.crop((left, top, left + CROP, top + CROP)), np.float32) / 255
    pixels = (pixels - np.float32(mean)) / np.float32(std)
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])


def text_encoder(model, names, max_tokens=MAX_TOKENS):
    """A function from a text, or a pair of them, to an unpadded feed of one row."""
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(str(model.folder / "tokenizer.json")).compile()

    def encode(text):
        encoding = tokenizer.encode(text, padding=None, truncation=Truncation(max_tokens))
        arrays = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        return {name: np.array([arrays[name]], np.int64) for name in names}

    return encode


def feeds(model, names, table):
    """One feed for each row; an embedding model gets the two texts of a pair one after another."""
    rows = read_rows(table)
    if model.reads_images:
        for row in rows:
            yield {names[0]: read_image(table.parent / row["image"], model.mean, model.std)}
        return
    encode = text_encoder(model, names)
    for row in rows:
        if model.task == "rank":
            yield encode((row["text"], row["text_b"]))
        else:
            yield from (encode(row[column]) for column in ("text", "text_b") if column in row)


def latency_feed(model, names, table, batch):
    """Real content at a fixed shape: full images, or MAX_TOKENS tokens without padding."""
    if model.reads_images:
        feed = next(feeds(model, names, table))
    else:
        text = " ".join(row["text"] for row in read_rows(table)[:MAX_TOKENS])
        feed = text_encoder(model, names)(text)
    return {name: array.repeat(batch, axis=0) for name, array in feed.items()}
