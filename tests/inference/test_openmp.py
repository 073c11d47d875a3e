"""On macOS a process that starts both PyTorch's and Faiss's OpenMP aborts."""

import subprocess
import sys

SCRIPT = """
import sys
from recsys_meta import Dataset, Recommender, generate, train
from recsys_meta.inference.lists import candidates
from recsys_meta.inference.model import indexing, ivf

indexing.LARGE, candidates.TOO_FEW, ivf.FEWEST_CELLS = 100, -1_000, 15
frames = generate(users=400, items=150)
train(Dataset.from_frames(frames.ratings), "ease").save(sys.argv[1])
model = Recommender.load(sys.argv[1])
assert model.scorer.index and "torch" in sys.modules
assert "faiss" not in sys.modules, "training loaded it"

platform, sys.platform = sys.platform, "darwin"
ivf.can_scan.cache_clear()
ivf.can_scan()
sys.platform = platform
exact = model.recommend(["1"]).item_ids
assert "faiss" not in sys.modules, "a list on macOS loaded it"

ivf.can_scan.cache_clear()
assert model.recommend(["1"]).item_ids == exact
assert ("faiss" in sys.modules) == (platform != "darwin")
"""


def test_training_never_loads_faiss_and_nor_do_lists_beside_pytorch_on_macos(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / "model"], check=True)
