"""Publish the trained weights to a Hub account, and record the repos in tchnet/weights/hub.json.

    python examples/publish.py ACCOUNT [FOLDER ...]

Every bundled model is published as ACCOUNT/<registry name>, and so is each FOLDER, such as a tchnet_base that is too
large to bundle. Run it in an editable install, logged in with `hf auth login`, and commit hub.json.
"""

import argparse
import json
from pathlib import Path

import tchnet
from tchnet.models.hub import BUNDLED, HUB_TABLE, WEIGHTS, upload_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("account")
    parser.add_argument("folders", nargs="*", type=Path)
    args = parser.parse_args()
    folders: dict[str, Path] = {}
    for folder in [*sorted(file.parent for file in BUNDLED.glob(f"*/{WEIGHTS}")), *args.folders]:
        model = tchnet.load_model(folder)
        name = model.architecture
        if name in folders:
            parser.error(f"{folder} and {folders[name]} are both {name}.")
        if model.state_dict().keys() != tchnet.create_model(name).state_dict().keys():
            parser.error(f"{folder} is not the registry's {name}. Upload it with push_to_hub instead.")
        folders[name] = folder
    for name, folder in folders.items():
        repo = f"{args.account}/{name}"
        print(upload_folder(folder, repo, private=False, commit_message=f"Publish from tchnet {tchnet.__version__}"))
        HUB_TABLE.write_text(json.dumps(json.loads(HUB_TABLE.read_text()) | {name: repo}, indent=2) + "\n")


if __name__ == "__main__":
    main()
