"""The field models: where each comes from, and how it is judged."""

from dataclasses import dataclass

from benchmarks.catalog import HOME
from benchmarks.field import judges, wheels


@dataclass(frozen=True)
class FieldModel:
    name: str  # also its function in samples.py
    source: wheels.Source
    judge: judges.Judge
    fresh_rows: int = 400  # fewer for the slowest models

    convolutional = True  # all of them are, which chooses NNCF's tuned settings

    @property
    def folder(self):
        return HOME / self.name

    @property
    def path(self):
        return self.folder / "model.onnx"

    def rows(self, part):
        """The file of `data`, of its halves `calibration` and `evaluation`, or of `fresh`."""
        return self.folder / f"{part}.npz"

    def job(self):
        data = {part: str(self.rows(part)) for part in ("calibration", "evaluation")}
        return {"name": self.name, "model": str(self.path), "data": data}


FIELD = (
    FieldModel("ppocr_cls", wheels.PPOCR_CLS, judges.CLASSES),
    FieldModel("ppocr_rec", wheels.PPOCR_REC, judges.TRANSCRIPTS, fresh_rows=300),
    FieldModel("silero_vad", wheels.SILERO_VAD, judges.DETECTIONS),
    FieldModel("whisper_vad", wheels.WHISPER_VAD, judges.DETECTIONS),
    FieldModel("magika", wheels.MAGIKA, judges.CLASSES),
    FieldModel("basic_pitch", wheels.BASIC_PITCH, judges.DETECTIONS, fresh_rows=200),
    FieldModel("dnsmos", wheels.DNSMOS, judges.VALUES, fresh_rows=200),
    FieldModel("aecmos", wheels.AECMOS, judges.VALUES, fresh_rows=300),
    FieldModel("swift_f0", wheels.SWIFT_F0, judges.PITCHES, fresh_rows=300),
)
FIELD_MODELS = {model.name: model for model in FIELD}
