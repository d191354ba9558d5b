"""The page of the blind study. Which system made a clip stays on the server."""

import secrets
from typing import Any

import gradio as gr

from plancritic.errors import PlancriticError
from plancritic.page.shelf import Shelf
from plancritic.page.shown import as_mistake, as_text, player
from plancritic.study.pairs import Pair, Study
from plancritic.study.store import CHOICES
from plancritic.terminal import say

_ANSWERS = list(zip(("A", "No difference", "B"), CHOICES, strict=True))


def voting_page(study: Study, shelf: Shelf) -> gr.Blocks:
    with gr.Blocks(title="Listening study", analytics_enabled=False) as page:
        gr.HTML("<h1>Listening study</h1>" + as_text("Play both clips, then answer both questions."))
        listener, pair, prompt = gr.State(), gr.State(), gr.HTML(elem_id="asked")
        with gr.Column() as ballot:
            with gr.Row():
                sides = [player(name.lower(), name, download=False) for name in "AB"]
            follows = gr.Radio(_ANSWERS, label="Which follows the prompt better?", elem_id="follows")
            natural = gr.Radio(_ANSWERS, label="Which sounds more natural?", elem_id="natural")
            send = gr.Button("Vote", variant="primary")
        count = gr.HTML(elem_id="count")

        def deal(name: str) -> dict[Any, Any]:
            dealt, cast, wavs = study.deal_sounds(name)
            updates = {listener: name, pair: dealt, follows: None, natural: None, count: as_text(f"Your votes: {cast}")}
            if dealt is None:
                thanks = as_text("You have heard every pair. Thank you.", "asked")
                return updates | {ballot: gr.Column(visible=False), prompt: thanks}
            sounds = [shelf.put("clip.wav", sound) for sound in wavs]
            return updates | dict(zip(sides, sounds, strict=True)) | {prompt: as_text(dealt.item.prompt, "asked")}

        def failed(error: PlancriticError) -> dict[Any, Any]:
            say(str(error))  # It names files, which the listener must not see.
            return {count: as_mistake("Votes cannot be stored. Tell whoever runs the study.")}

        def arrive() -> dict[Any, Any]:
            try:
                return deal(secrets.token_hex(8))
            except PlancriticError as error:
                return failed(error)

        def vote(name: str | None, heard: Pair | None, *answers: str | None) -> dict[Any, Any]:
            if name is None or heard is None:
                return {count: as_mistake("This pair has expired. Reload the page; your earlier votes are kept.")}
            if None in answers:
                return {count: as_mistake("Answer both questions first.")}
            try:
                study.vote(name, heard, *map(str, answers))
                return deal(name)
            except PlancriticError as error:
                return failed(error)

        outputs = [listener, pair, prompt, ballot, *sides, follows, natural, count]
        page.load(arrive, outputs=outputs, show_progress="hidden")
        send.click(vote, [listener, pair, follows, natural], outputs, show_progress="hidden")
    return page.queue(api_open=False)
