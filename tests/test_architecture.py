"""The source, the rule and the signal that docs/architecture.md adds work, each as one new file."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
USE = """
import importlib, sys
from pathlib import Path

for folder in Path(sys.argv[1]).glob("recsys_meta.*"):  # as if its file lay in the package's own folder
    importlib.import_module(folder.name).__path__.append(str(folder))

from recsys_meta import Dataset, Recommender, generate_shop, train

events, items = generate_shop(200)
train(Dataset.from_frames(events, items=items), "popular").save(folder := Path(sys.argv[1], "model"))
model = Recommender.load(folder).with_items({"new": {}})

counts = events.to_pandas().groupby("item_id").user_id.agg(["size", "nunique"])
loyalty = (counts["size"] + 1) / (counts["nunique"] + 1)
[row] = model.lists(["staples"])
assert row.item_ids[0] in loyalty.nlargest(3).index, row

[row] = model.lists([{"source": "staples", "k": 1000, "rules": [{"type": "bury_untitled"}]}])
assert row.item_ids[-1] == "new" and row[-1]["score"] < -4, row[-1]
"""


def test_each_takes_one_new_file(tmp_path):
    examples = re.findall(
        r"```python\n# (\S+\.py)\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S
    )
    assert len(examples) == 3
    for path, code in examples:
        assert (ROOT / path).parent.is_dir()
        (folder := tmp_path / ".".join(Path(path).parent.parts)).mkdir()
        (folder / Path(path).name).write_text(code)
    subprocess.run([sys.executable, "-c", USE, tmp_path], check=True)
