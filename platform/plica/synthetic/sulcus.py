"""Stroboscopy frames of healthy folds, sulcus and five benign lesions."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from plica.synthetic.larynx import LEFT, RIGHT, Findings, Larynx, Lesion
from plica.synthetic.people import Person

SUBJECTS = 110
CLASSES = (
    *("healthy", "sulcus", "nodule", "polyp"),
    *("healthy", "sulcus", "cyst", "pseudocyst"),
    *("healthy", "sulcus", "papilloma"),
)
FRAMES = 6
SIZE = 96


def examine(person: Person, folder: Path) -> Iterator[dict[str, str]]:
    larynx = Larynx(person.rng, person.grain)
    findings = _findings(person.label, person.rng)
    for frame, shake in enumerate(larynx.shake(FRAMES)):
        opening = person.rng.uniform(0.3, 0.8)
        picture = larynx.draw(SIZE, opening, opening, shake, findings)
        path = larynx.save(picture, folder, f"{person.id}_{frame}")
        yield {"path": path, "exam": f"{person.id}-e1", "diagnosis": person.label}


def _findings(diagnosis: str, rng: np.random.Generator) -> Findings:
    side = int(rng.choice([LEFT, RIGHT]))
    along, scale = rng.uniform(0.4, 0.65), rng.uniform(0.75, 1.25)
    lesions = []
    match diagnosis:
        case "nodule":
            lesions = [Lesion(s, along, 0, 0.085 * scale, (1, 0.97, 0.9)) for s in (LEFT, RIGHT)]
        case "polyp":
            lesions = [Lesion(side, along, -0.1, 0.17 * scale, (0.7, 0.1, 0.13))]
        case "cyst":
            lesions = [Lesion(side, along, 0.5, 0.18 * scale, (0.95, 0.85, 0.4))]
        case "pseudocyst":
            lesions = [Lesion(side, along, 0, 0.16 * scale, (0.7, 0.78, 0.88), 0.8)]
        case "papilloma":
            lesions = [
                Lesion(side, along + offset, across, 0.075 * scale, (0.9, 0.3 + tint, 0.45 + tint))
                for offset, across, tint in rng.uniform([-0.2, -0.3, 0], [0.2, 1, 0.2], (12, 3))
            ]
    # The ranges meet, so the faintest sulcus looks like a healthy fold's crease.
    groove = rng.uniform(0.2, 1) if diagnosis == "sulcus" else rng.uniform(0, 0.25)
    return Findings(lesions, groove)
