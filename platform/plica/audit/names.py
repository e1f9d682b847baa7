"""What a column's name suggests that it holds. Numbers cannot tell a hospital from a diagnosis."""

import re

from plica.data.table import loosely


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


SUBJECT = _vocabulary(
    "subject patient participant speaker person individual mrn pid patientid subjectid "
    "患者 病人 환자"
)
NUMBERING = _vocabulary("id uid uuid mrn pid index idx row number nr no accession serial 编号 번호")
SEX = _vocabulary("sex gender geschlecht sexo sexe 性别 성별")
AGE = _vocabulary("age alter edad 年龄 나이 연령")
SITE = _vocabulary("site hospital centre center clinic institution klinik 医院 병원")
DEVICE = _vocabulary(
    "device recorder microphone mic phone camera scope endoscope laryngoscope scanner "
    "manufacturer vendor equipment 设备 기기 장비"
)
CIRCUMSTANCE = (SEX | AGE | SITE | DEVICE) | _vocabulary(
    "ward room department city country region source batch operator examiner doctor clinician "
    "surgeon lab date year format codec resolution size width height fps rate duration channels "
    "colour color light view protocol language ethnicity race smoker smoking "
    "nbi wli modality illumination lighting"
)
DIAGNOSIS = _vocabulary(
    "label target diagnosis diagnoses dx histopathology histology pathology biopsy finding "
    "findings outcome disease disorder icd diagnose diagnóstico 诊断 病理 标签 진단"
)
KIND_OF = _vocabulary(
    "class category type subtype group status condition result grade stage severity side "
    "laterality lesion presence"
)
"""These name a diagnosis in some tables and anything at all in others."""

# Other names for one diagnosis. Each is the start of a word, as a `mask` entry is.
DISEASES = (
    ("carcinom", "cancer", "malignan", "scc", "癌", "恶性", "악성"),
    ("dysplas", "异型增生", "不典型增生", "이형성"),
    ("benign", "良性"),
    ("leukoplak", "leucoplak", "白斑", "백반"),
    ("paralys", "paralyz", "palsy", "paresis", "麻痹", "마비"),
    ("dysphagi", "aspirat", "吞咽困难", "误吸", "흡인"),
    ("sulcus", "sulci", "声带沟"),
    ("polyp", "息肉", "폴립"),
    ("nodul", "小结", "결절"),
    ("papillom", "乳头状瘤", "유두종"),
)


def words_of(name: str) -> list[str]:
    """`PatientID`, `patient_id` and `Patient ID 2` all give patient and id."""
    return re.findall(r"[^\W\d_]+", loosely(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def suggests(name: str, vocabulary: frozenset[str]) -> bool:
    unspaced = (word for word in vocabulary if not word.isascii())
    return bool(vocabulary.intersection(words_of(name))) or any(word in name for word in unspaced)
