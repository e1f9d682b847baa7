"""Ludwig's side of a sweep of one trial, on stills. It runs in Ludwig's own environment.

python benchmarks/ludwig_folds.py PLAN.json      also saves the last fold's model in FOLDER/model
"""

import json
import logging
import sys
from pathlib import Path

import pandas as pd
from ludwig.api import LudwigModel

if __name__ == "__main__":
    plan = json.loads(Path(sys.argv[1]).read_text())
    [trial], folder = plan["trials"], Path(plan["folder"])
    table = pd.read_parquet(plan["table"])
    table = table.assign(image=table["path"], label=table["y"].map({0: "no", 1: "yes"}))
    pixels = {"height": 128, "width": 128, "num_channels": 3, "standardize_image": "imagenet1k"}
    encoder = {"type": "timm", "model_name": "resnet18.a1_in1k"}
    sizes = {"batch_size": 32, "eval_batch_size": 32}
    config = {
        "input_features": [
            {"name": "image", "type": "image", "preprocessing": pixels, "encoder": encoder}
        ],
        "output_features": [{"name": "label", "type": "category"}],
        "preprocessing": {"split": {"type": "random", "probabilities": [1, 0, 0]}},
        "trainer": {"epochs": trial["epochs"], "learning_rate": trial["lr"], "early_stop": -1}
        | sizes,
        "backend": {"type": "local"},
    }
    for fold in plan["folds"]:
        train, scored = (table.loc[rows] for rows in (table.fold != fold, table.fold == fold))
        model = LudwigModel(config, logging_level=logging.ERROR)
        model.train(
            train[["image", "label"]], output_directory=str(folder), skip_save_processed_input=True
        )
        risks = model.predict(scored[["image"]])[0]["label_probabilities_yes"].to_numpy()
        result = pd.DataFrame({"trial": trial["trial"], "row": scored.index, "risk": risks})
        result.to_parquet(folder / f"{trial['trial']}-fold{fold}.parquet")
    model.save(str(folder / "model"))
