"""The language of built-in prompts."""

from dataclasses import dataclass
from typing import Literal, cast, get_args

from runtime.errors import ConfigError

Language = Literal["en", "zh"]

_default: Language = "en"


def check_language(language: str) -> Language:
    if language not in get_args(Language):
        raise ConfigError(f'Built-in prompts come in "en" and "zh", not {language!r}.')
    return cast(Language, language)


def set_language(language: Language) -> None:
    """Set the default for this process. A Runner or a run can override it."""
    global _default
    _default = check_language(language)


def default_language() -> Language:
    return _default


@dataclass(frozen=True, slots=True, kw_only=True)
class Phrase:
    """One built-in text in every language. Call it with a language and the values of its fields."""

    en: str
    zh: str

    def __call__(self, language: str, /, **fields: object) -> str:
        text = self.zh if language == "zh" else self.en
        return text.format(**fields) if fields else text
