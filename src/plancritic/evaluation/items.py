"""The prompts of an evaluation: one caption a clip, each with its number of events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from plancritic.errors import naming
from plancritic.text.columns import Caption
from plancritic.text.events import split_events
from plancritic.text.prompts import check_prompt
from plancritic.training.chat import Chat, ask_all

MOST_EVENTS = 5  # The last group holds this many or more.
_COUNTING = [
    {"role": "system", "content": "Count the distinct sound events in the audio caption. Reply with one number alone."},
    {"role": "user", "content": "A man speaks as wind blows, then a door slams"},
    {"role": "assistant", "content": "3"},
    {"role": "user", "content": "Heavy rain falls on a roof"},
    {"role": "assistant", "content": "1"},
]


@dataclass(frozen=True)
class Item:
    row: int  # its place among the file's prompts, from 1
    clip: str | None
    prompt: str
    events: int = 0  # until they are counted

    @property
    def label(self) -> str:
        return f"clip {self.clip}" if self.clip else f"prompt {self.row}"


def choose_items(captions: Sequence[Caption]) -> list[Item]:
    """Of a clip's captions, the first stands for it."""
    chosen: dict[str | int, tuple[int, Caption]] = {}
    for row, caption in enumerate(captions, 1):
        chosen.setdefault(caption.clip or row, (row, caption))
    return [Item(row, caption.own_id, caption.prompt) for row, caption in chosen.values()]


def check_items(items: Sequence[Item]) -> None:
    for item in items:
        with naming(f"Prompt {item.row}"):
            check_prompt(item.prompt)


def count_by_splitter(items: Sequence[Item]) -> list[Item]:
    return [replace(item, events=max(len(split_events(item.prompt)), 1)) for item in items]


def count_by_llm(items: Sequence[Item], chat: Chat) -> list[Item]:
    def counted(item: Item) -> Item:
        count = chat.ask_count([*_COUNTING, {"role": "user", "content": item.prompt}], f'"{item.prompt}"')
        return replace(item, events=max(count, 1))

    return list(ask_all(counted, items))
