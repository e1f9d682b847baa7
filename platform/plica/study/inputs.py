"""The settings of one input, for each kind of input."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from plica.study.section import Fraction, Section, Text

Side = Annotated[int, Field(ge=16, le=2048)]


class Lora(Section):
    rank: PositiveInt = 8
    """Rank of each update."""
    alpha: PositiveFloat = 16
    """Updates are scaled by alpha / rank."""
    dropout: Fraction = 0.0
    """Dropout before each update."""
    targets: list[str] | None = None
    """Endings of the module names to adapt. Default: the backbone's own choice."""
    last_blocks: PositiveInt | None = None
    """Adapt only this many blocks, counted from the output. Default: all."""


class Input(Section):
    is_file: ClassVar[bool] = True

    kind: str
    """`image`, `video`, `audio` or `text`."""
    column: Text
    """The manifest column that holds the file's path, or the text."""
    backbone: str
    """A built-in name, a hub id, a folder, or your own `file.py:function`."""
    pretrained: bool = True
    """False starts from random weights."""
    weights: str | None = None
    """A file, URL or hub id to load in place of a built-in backbone's usual weights."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Settings particular to the backbone, such as a speech encoder's `layer`."""
    adapt: Literal["frozen", "lora", "full"] = "frozen"
    """`frozen`, `lora` or `full`: how much trains. `full` for backbones without weights."""
    lora: Lora = Lora()
    """Applies only under `adapt: lora`."""
    joins: str | None = None
    """Another input whose backbone reads this one too, as ViLT does."""
    modality_dropout: Fraction = 0.0
    """Chance of hiding this input in training. Above 0, cases may lack it."""


class PictureAugment(Section):
    zoom: Fraction = 0.2
    """Largest share of each side that a random crop removes."""
    rotate: Annotated[float, Field(ge=0, le=45)] = 10
    """Largest rotation, in degrees."""
    light: Fraction = 0.2
    """Largest relative change of brightness and of contrast."""


class PictureInput(Input):
    size: Side | tuple[Side, Side] = 224
    """Pixels a side, or [height, width]. Default: the backbone's."""
    crop: Literal["none", "picture"] | Annotated[float, Field(ge=0, lt=0.5)] = "none"
    """`picture` crops to the endoscope's lit area; a number trims that share off each border."""
    augment: PictureAugment = PictureAugment()

    @property
    def shape(self) -> tuple[int, int]:
        return (self.size, self.size) if isinstance(self.size, int) else self.size


class ImageInput(PictureInput):
    kind: Literal["image"]
    backbone: str = "timm/resnet18.a1_in1k"
    grey: bool = False
    """Discard colour."""


class VideoInput(PictureInput):
    kind: Literal["video"]
    backbone: str = "timm/resnet18.a1_in1k"
    frames: Annotated[int, Field(ge=2, le=256)] = 8
    """Frames, evenly spaced in time. Default: the backbone's."""
    jitter: bool = True
    """In training, move each frame by up to a third of the spacing. Triples the cache."""
    start: Text | None = None
    """A column with the second at which each row's segment starts."""
    end: Text | None = None
    """A column with the second at which it ends."""


class VoiceAugment(Section):
    gain: Annotated[float, Field(ge=0, le=40)] = 6
    """Largest change of level, in decibels."""
    roll: Annotated[float, Field(ge=0)] = 0.125
    """Largest circular shift, in seconds."""


class AudioInput(Input):
    kind: Literal["audio"]
    backbone: str = "openai/whisper-tiny"
    rate: Annotated[int, Field(ge=4000, le=96000)] = 16000
    """Samples a second. Default: the backbone's."""
    window: Annotated[float, Field(ge=0.1, le=30)] = 2.0
    """Seconds in a window. A recording's score is the mean over its windows."""
    trim_silence: bool = True
    """Drop the silence before and after the voice."""
    split_stereo: bool = False
    """Make each channel an example of its own."""
    mp3_kbps: Annotated[int, Field(ge=32, le=320)] | None = None
    """Pass each recording through mp3 at this bit rate."""
    augment: VoiceAugment = VoiceAugment()


class TextInput(Input):
    is_file: ClassVar[bool] = False

    kind: Literal["text"]
    backbone: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    max_tokens: PositiveInt = 256
    """Longer reports are cut here, or at the backbone's own limit."""
    mask: list[Text] = Field(default_factory=list)
    """Words to remove, with any ending: such as those that name the diagnosis."""


AnyInput = Annotated[ImageInput | VideoInput | AudioInput | TextInput, Field(discriminator="kind")]
