"""CVAT for images 1.1: one XML file."""

from collections.abc import Sequence
from xml.etree import ElementTree

from ..label import Box, Label, LabelFile, as_points, bounds, stated_size


def read(file: LabelFile) -> list[Label]:
    if file.xml.tag == "annotations" and file.xml.find("track") is not None:
        raise ValueError("is a 'CVAT for video' export; export 'CVAT for images'")
    return [_label(image, file) for image in file.xml.findall("image")]


def _label(image: ElementTree.Element, file: LabelFile) -> Label:
    points, classes, boxes = [], [], []
    for shape in image:
        name, fields = shape.get("label", ""), shape.attrib
        vertices = [xy.split(",") for xy in shape.get("points", "").split(";") if xy]
        if shape.tag == "points":
            points += vertices
            classes += [name] * len(vertices)
        elif shape.tag == "box":
            boxes.append(Box(name, [float(fields[key]) for key in ("xtl", "ytl", "xbr", "ybr")]))
        elif shape.tag == "ellipse":
            x, y, rx, ry = (float(fields[key]) for key in ("cx", "cy", "rx", "ry"))
            boxes.append(Box(name, (x - rx, y - ry, x + rx, y + ry)))
        elif shape.tag == "mask":
            x, y, width, height = (float(fields[key]) for key in ("left", "top", "width", "height"))
            boxes.append(Box(name, (x, y, x + width, y + height), is_outline=True))
        elif vertices:
            boxes.append(Box(name, bounds(vertices), is_outline=True))
        elif shape.tag != "tag":
            raise ValueError(f"{image.get('name')} has a {shape.tag}, which is not read. Use points or boxes")
    size, subset = stated_size(image.get("width"), image.get("height")), image.get("subset")
    name = image.attrib["name"]
    name = f"{subset}/{name}" if subset and (file.path.parent / "images" / subset / name).exists() else name
    return Label(name, file.path, as_points(points), classes, boxes=boxes, size=size, split=subset)


def write(labels: Sequence[Label], model: str) -> str:
    root = ElementTree.Element("annotations")
    root.append(ElementTree.Comment(f" model-labelled by {model.replace('--', '-')} "))
    ElementTree.SubElement(root, "version").text = "1.1"
    for number, label in enumerate(labels):
        assert label.size
        width, height = map(str, label.size)
        image = ElementTree.SubElement(root, "image", id=str(number), name=label.name, width=width, height=height)
        for x, y in label.points.tolist():
            ElementTree.SubElement(image, "points", label="head", source="auto", occluded="0", points=f"{x},{y}")
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode")
