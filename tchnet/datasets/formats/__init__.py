"""One module a label format. Each has `read(file)`, which returns no labels for a file of another kind."""

from ..label import Label, LabelFile, reading
from . import coco, cvat, jhu, label_studio, labelme, mat, npy, nwpu, spreadsheet, voc, yolo

READERS = {
    ".json": (labelme, coco, nwpu, label_studio),
    ".xml": (cvat, voc),
    ".txt": (jhu, yolo),
    ".mat": (mat,),
    ".npy": (npy,),
    ".csv": (spreadsheet,),
    ".tsv": (spreadsheet,),
}


def read_labels(file: LabelFile) -> list[Label]:
    with reading(file.path):
        return next(filter(None, (reader.read(file) for reader in READERS[file.path.suffix.lower()])), [])
