"""A model card, of which saving rewrites only the part that it wrote."""

import re
import zlib
from typing import Any

import yaml

_DEFAULTS = {"library_name": "tchnet", "pipeline_tag": "object-detection", "tags": ["crowd-counting", "pytorch"]}
_FRONT = re.compile(r"\A\ufeff?---\n(.*?\n)---\n", re.DOTALL)
_BLOCK = re.compile(r"<!-- tchnet (\w{8}): [^\n]* -->\n(.*?)<!-- end of tchnet's part -->\n?", re.DOTALL)
_TEXT = """# {title}

Counts people in pictures with the `tchnet` library.

```python
import tchnet

model = tchnet.{kind}.from_pretrained("{source}")
print(tchnet.predict(model, "street.jpg").count)
```

{details}"""


def card_metadata(card: str) -> dict[str, Any]:
    """A card's front matter; or nothing, if it is some other README."""
    try:
        metadata = yaml.safe_load(front[1]) if (front := _FRONT.match(card)) else None
    except yaml.YAMLError:
        return {}
    return metadata if isinstance(metadata, dict) and metadata.get("library_name") == "tchnet" else {}


def updated_card(old: str, inherited: dict[str, Any], metadata: dict[str, Any], **fields: str) -> str:
    """The card that follows `old`, which may be empty. What a person added or changed there is kept."""
    known = card_metadata(old)
    if old and not known:
        return old
    text = _TEXT.format(**fields).rstrip() + "\n"
    block = f"<!-- tchnet {_digest(text)}: saving rewrites this part, unless it is edited -->\n{text}"
    block += "<!-- end of tchnet's part -->\n"
    body, merged = _FRONT.sub("", old), _DEFAULTS | inherited | known | metadata
    front = f"---\n{yaml.safe_dump(merged, sort_keys=False, allow_unicode=True)}---\n"
    front = old.removesuffix(body) if merged == known else front
    if (match := _BLOCK.search(body)) and match[1] == _digest(match[2]):
        return front + body[: match.start()] + block + body[match.end() :]
    kept = _BLOCK.sub(r"\2", body)
    return front + block + (f"\n# Kept from the earlier card\n\n{kept}" if kept.strip() else "")


def _digest(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"
