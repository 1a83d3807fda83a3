"""Pascal VOC: an XML file for each picture, named after it."""

from ..label import Box, Label, LabelFile, stated_size


def read(file: LabelFile) -> list[Label]:
    root = file.xml
    if root.tag != "annotation":
        return []
    boxes = []
    for item in root.findall("object"):
        corners = [item.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")]
        if not all(corners):
            raise ValueError("has an object without a whole bndbox")
        boxes.append(Box(item.findtext("name", "").strip(), [float(str(value)) for value in corners]))
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    return [Label(file.path.stem, file.path, boxes=boxes, size=size)]
