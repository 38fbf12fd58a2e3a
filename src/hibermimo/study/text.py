"""The `text` section of a study file: the author's files, nouns, labels and focus."""

import re
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote

from pydantic import BeforeValidator, Field, model_validator

from hibermimo.study.section import StudySection, Text, wrap_in_list

type Noun = Annotated[
    tuple[Text, ...], Field(min_length=1, max_length=2), BeforeValidator(wrap_in_list)
]

_IMAGE_REFERENCE = re.compile(
    r"(?:\]\(|\]: )\s*<?([^<>\n\[\]]{1,300}?\.(?:png|jpe?g))", re.IGNORECASE
)


class Nouns(StudySection):
    """The paper's nouns. Each is a singular, or a singular and a plural."""

    row: Noun = ("observation",)
    group: Noun = ("group",)
    component: Noun = ("class",)
    event: Text | None = None  # a verb phrase for a row with the event: "passed the exam"
    outcome: Text | None = None  # completes "the probability of": "passing the exam"


class Label(StudySection):
    """A column's display name, unit, odds ratio step and level names."""

    label: Text | None = None
    unit: Text | None = None
    per: float | None = Field(None, gt=0, allow_inf_nan=False)  # the step of its odds ratio
    levels: dict[Text, Text] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        """Accept a plain string as shorthand for `{label: string}`."""
        return {"label": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        """Require distinct labels for the levels."""
        if len(set(self.levels.values())) < len(self.levels):
            raise ValueError("two levels have the same label. Change one.")
        return self


class Focus(StudySection):
    """The model and the predictor that the article leads with."""

    model: Text | None = None
    predictor: Text | None = None


class Wording(StudySection):
    """The keys of `text` that the computed sections depend on."""

    nouns: Nouns = Nouns()
    labels: dict[Text, Label] = {}
    models: dict[Text, Text] = {}
    focus: Focus = Focus()


class Templates(StudySection):
    """The author's copies of the bundled notebooks."""

    article: Path | None = None
    overview: Path | None = None
    model: Path | None = None

    @property
    def given(self) -> dict[str, Path]:
        """The paths that are set, by notebook kind."""
        return {kind: path for kind, path in self if path}


class AuthorText(Wording):
    """The author's wording, Markdown files, notebooks and bibliography."""

    abstract: Path | None = None
    introduction: Path | None = None
    sections: Annotated[tuple[Path, ...], BeforeValidator(wrap_in_list)] = ()
    discussion: Path | None = None
    bibliography: Path | None = None
    templates: Templates = Templates()

    @property
    def wording(self) -> AuthorText:
        """A copy with only the keys of `Wording`, and so without file paths."""
        return AuthorText(**{name: getattr(self, name) for name in Wording.model_fields})

    @property
    def pages(self) -> dict[str, Path]:
        """The author's page files, keyed by role, in reading order."""
        sections = {f"section {number}": path for number, path in enumerate(self.sections, start=1)}
        roles = {"abstract": self.abstract, "introduction": self.introduction, **sections}
        return {
            role: path for role, path in (roles | {"discussion": self.discussion}).items() if path
        }

    @property
    def notebooks(self) -> list[Path]:
        """The sections that are notebooks, followed by the templates."""
        sections = [path for path in self.sections if path.suffix in (".py", ".ipynb")]
        return [*sections, *self.templates.given.values()]

    def list_files(self, study_directory: Path) -> dict[str, Path]:
        """Return every file that this section refers to, images included, keyed by role."""
        images = {
            image: None
            for page in self.pages.values()
            for image in find_images(page, study_directory)
        }
        files = self.pages | {
            f"image {number}": path for number, path in enumerate(images, start=1)
        }
        files |= {f"{kind} template": path for kind, path in self.templates.given.items()}
        return files | ({"bibliography": self.bibliography} if self.bibliography else {})


def find_images(page: Path, study_directory: Path) -> list[Path]:
    """Return the existing images that `page` refers to and that lie under `study_directory`."""
    try:
        names = _IMAGE_REFERENCE.findall(
            page.read_bytes().replace(b"\0", b"").decode(errors="replace")
        )
        paths = [(page.parent / unquote(name)).resolve() for name in names]
        return [
            path
            for path in paths
            if path.is_relative_to(study_directory.resolve()) and path.is_file()
        ]
    except OSError, ValueError:
        return []  # the error is reported when the page itself is read
