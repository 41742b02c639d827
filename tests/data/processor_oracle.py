"""Ask transformers what its image processors make of seeded images.

This runs in an environment of its own, because transformers pins an older tokenizers:

    python processor_oracle.py defaults OUT.json     every processor's default settings
    python processor_oracle.py pixels FOLDER         answers for each FOLDER/*/
"""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

# (height, width). The last two have a short side that the sweep's limit of 100 leaves as it is.
SHAPES = [(48, 64), (333, 250), (97, 97), (41, 290), (101, 33), (33, 101)]
# The Auto class loads these only beside torch.
ASK_FOR_TORCH = ("Eomt", "Mask", "OneFormer", "PromptDepth", "SegGpt")


def picture(height, width):
    """Noise, in which a shift by one pixel or another filter changes every value."""
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


def probe(pixels, count=200):
    """The shape of (channels, height, width) pixels, and their values at seeded places."""
    places = np.random.default_rng(0).integers(0, pixels.size, count)
    return list(pixels.shape), pixels.ravel()[places].tolist()


def processor_classes():
    """By name. Taken from their modules, since some ask for torch but need it only for labels."""
    import transformers
    from transformers.image_processing_backends import PilBackend

    classes = {}
    for file in Path(transformers.__file__).parent.glob("models/*/image_processing_pil_*.py"):
        try:
            module = importlib.import_module(f"transformers.models.{file.parent.name}.{file.stem}")
        except ImportError:
            continue
        for name, found in vars(module).items():
            if name.endswith("ImageProcessorPil") and issubclass(found, PilBackend):
                classes[name.removesuffix("Pil")] = found
    return classes


def defaults():
    from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES

    backends = IMAGE_PROCESSOR_MAPPING_NAMES.values()
    names = {name.removesuffix("Pil") for backend in backends for name in backend.values()}
    found = {name: {"image_processor_type": name} for name in names}
    for name, kind in processor_classes().items():
        found[name] = json.loads(kind().to_json_string())
    return found


def load(folder, classes):
    from transformers import AutoImageProcessor

    settings = json.loads((folder / "preprocessor_config.json").read_text())
    written = settings.get("image_processor_type") or settings.get("feature_extractor_type", "")
    if written.startswith(ASK_FOR_TORCH):
        name = written.replace("FeatureExtractor", "ImageProcessor").removesuffix("Fast")
        return classes[name].from_pretrained(folder)
    return AutoImageProcessor.from_pretrained(folder, backend="pil")


def answer(folder, classes):
    """A probe for each of SHAPES, or the error with which transformers declines."""
    answers = []
    try:
        processor = load(folder, classes)
    except Exception as error:
        return [repr(error)] * len(SHAPES)
    processor.apply_ocr = False  # LayoutLMv3's, which needs Tesseract
    for shape in SHAPES:
        try:
            answers.append(probe(np.asarray(processor(picture(*shape))["pixel_values"][0])))
        except Exception as error:
            answers.append(repr(error))
    return answers


if __name__ == "__main__":
    command, path = sys.argv[1], Path(sys.argv[2])
    if command == "defaults":
        path.write_text(json.dumps(defaults()))
    else:
        classes = processor_classes()
        for folder in path.iterdir():
            (folder / "answers.json").write_text(json.dumps(answer(folder, classes)))
