"""A white plaque on one fold, with a report. Each holds half of the evidence.

The picture shows the plaque's size and vessels. The report tells how it behaves, which a still
cannot show. The two vary independently within a diagnosis, so both together beat either alone.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from plica.synthetic.larynx import LEFT, RIGHT, Findings, Larynx, Lesion
from plica.synthetic.people import Person

SUBJECTS = 160
CLASSES = ("dysplasia", "carcinoma")
FRAMES = 2
SIZE = 96
SEPARATION = 1.8
"""Standard deviations between the diagnoses in each modality: AUROC 0.90 alone, 0.96 together."""

# For each language: an opening, the sides, three signs from mild to severe, and unrelated remarks.
# Phrases for one sign are about equally long, so that a report's length says nothing.
ENGLISH = (
    "White plaque on the {side} vocal fold, hoarse for {weeks} weeks. ",
    {LEFT: "left", RIGHT: "right"},
    (
        ("Mucosal wave is intact. ", "Mucosal wave is weaker. ", "Mucosal wave is absent. "),
        ("The fold moves freely. ", "The fold moves slowly. ", "The fold stays rigid. "),
        ("Soft when probed. ", "Firm when probed. ", "Hard when probed. "),
    ),
    ("Nasal passages are clear. ", "Tolerated well. ", "Some mucus. ", "Epiglottis as usual. "),
)
CHINESE = (
    "{side}侧声带见白色斑块。声音嘶哑{weeks}周。",
    {LEFT: "左", RIGHT: "右"},
    (
        ("黏膜波正常。", "黏膜波减弱。", "黏膜波消失。"),
        ("声带活动良好。", "声带活动受限。", "声带活动固定。"),
        ("触之质软。", "触之质韧。", "触之质硬。"),
    ),
    ("鼻腔通畅。", "检查配合良好。", "少量分泌物。", "会厌形态如常。"),
)


def examine(person: Person, folder: Path) -> Iterator[dict[str, str]]:
    rng = person.rng
    larynx = Larynx(rng, person.grain)
    side = int(rng.choice([LEFT, RIGHT]))
    seen, told = rng.normal(SEPARATION * (CLASSES.index(person.label) - 0.5), 1, 2)
    findings = _plaque(side, seen, rng)
    report = _report(side, told, person)
    for frame, shake in enumerate(larynx.shake(FRAMES)):
        opening = rng.uniform(0.5, 0.95)
        picture = larynx.draw(SIZE, opening, opening, shake, findings)
        path = larynx.save(picture, folder, f"{person.id}_{frame}")
        yield {"path": path, "report": report, "diagnosis": person.label}


def _plaque(side: int, severity: float, rng: np.random.Generator) -> Findings:
    extent = 1 / (1 + np.exp(-severity))
    along = rng.uniform(0.4, 0.6)
    spots = rng.uniform(-1, 1, (8, 2)) * [0.16, 0.6] * (0.4 + extent) + [along, 0.3]
    plaque = [Lesion(side, at, out, 0.06 + 0.07 * extent, (1, 1, 0.93)) for at, out in spots]
    vessels = [
        Lesion(side, at, out, 0.02 + 0.08 * extent, (0.45, 0.05, 0.4)) for at, out in spots[:5]
    ]
    return Findings(plaque + vessels)


def _report(side: int, severity: float, person: Person) -> str:
    rng = person.rng
    opening, sides, signs, remarks = (ENGLISH, CHINESE)[person.rank // 2 % 2]
    grades = np.digitize(severity + rng.normal(0, 0.4, len(signs)), [-0.6, 0.6])
    sentences = [sign[grade] for sign, grade in zip(signs, grades, strict=True)]
    sentences += [remark for remark in remarks if rng.random() < 0.5]
    rng.shuffle(sentences)
    return (
        opening.format(side=sides[side], weeks=rng.integers(2, 60)) + "".join(sentences)
    ).strip()
