"""The page that generates."""

from dataclasses import replace
from functools import partial
from typing import Any

import gradio as gr

from plancritic.errors import PlancriticError
from plancritic.options import DURATION
from plancritic.page.requests import LONGEST_SECONDS, MOST_EFFORT, Request
from plancritic.page.shelf import Shelf
from plancritic.page.shown import as_mistake, as_text, player
from plancritic.page.studio import Cancelled, Studio, Take
from plancritic.pipeline import Pipeline
from plancritic.search.strategies import DEFAULT_CLIPS

_SOUNDS = ["a dog barks, then rain falls", "a rooster crows, followed by church bells", "thunder after wind"]
_MUSIC = ["a warm jazz piano solo", "an acoustic guitar, then drums", "slow strings with soft bells"]
_MOST_TAKES, _MOST_WAITING = 6, 16
_GONE = "That take is gone. Generate another."
_PROGRESS = gr.Progress()  # Gradio swaps this default for each request's own.

Updates = dict[Any, Any]


def generating_page(studio: Studio, shelf: Shelf) -> gr.Blocks:
    pipeline = studio.pipeline
    with gr.Blocks(title="plancritic", analytics_enabled=False) as page:
        gr.HTML("<h1>plancritic</h1>" + as_text(f"Describe what should be heard. Model: {pipeline.generator.name}"))
        form = _form(pipeline)
        with gr.Row():
            generate, cancel = gr.Button("Generate", variant="primary", scale=3), gr.Button("Cancel", min_width=80)
        results = _Results(shelf)

        def make(action: str, visitor: gr.Request, progress: gr.Progress = _PROGRESS, *inputs: Any) -> Updates:
            earlier, chosen, *asked = inputs
            request, extended = Request(*asked), _chosen(earlier, chosen) if action == "extend" else None
            request = replace(request, seed="") if action == "another" else request
            if action == "extend" and not extended:
                return {results.status: as_mistake(_GONE)}
            try:
                options = request.options(pipeline, extended.guided if extended else None)
                take = studio.make(
                    str(visitor.session_hash), request.prompt, options, partial(progress, desc="Generating")
                )
            except Cancelled:
                return {results.status: as_text("Cancelled.")}
            except PlancriticError as error:
                return {results.status: as_mistake(error)}
            return results.add([] if action == "generate" else earlier, take)

        def stop(visitor: gr.Request) -> None:
            studio.cancel(str(visitor.session_hash))

        actions = {"generate": [generate.click, form[0].submit], "another": [results.more.click]}
        events = [
            gr.on(
                triggers,
                make,
                [gr.State(action), results.takes, results.choice, *form],
                results.parts,
                show_progress_on=results.status,
                concurrency_id="model",  # One search at a time has the processor to itself.
                api_name=action,
                trigger_mode="always_last",  # Or a click is lost while a cancelled search finishes its step.
            )
            for action, triggers in (actions | {"extend": [results.extend.click]}).items()
        ]
        cancel.click(stop, cancels=events, queue=False).then(lambda: as_text("Cancelled."), outputs=results.status)
        results.choice.input(results.pick, [results.takes, results.choice], results.parts, show_progress="hidden")
        page.unload(stop)
    return page.queue(max_size=_MOST_WAITING, api_open=False)


def _chosen(takes: list[Take], label: str | None) -> Take | None:
    return next((take for take in takes if take.label == label), None)


def _form(pipeline: Pipeline) -> list[Any]:
    """The inputs, in the order of a `Request`."""
    generator, sampling = pipeline.generator, pipeline.generator.sampling
    prompt = gr.Textbox("", label="Prompt", elem_id="prompt", max_lines=4)
    gr.Examples(_MUSIC if generator.reading == "music" else _SOUNDS, prompt, cache_examples=False)
    with gr.Row():
        duration = gr.Number(DURATION, label="Duration", info=f"Seconds, up to {LONGEST_SECONDS}", min_width=110)
        seed = gr.Textbox("", label="Seed", info="Empty draws one", min_width=110)
        effort = gr.Slider(
            1, MOST_EFFORT, DEFAULT_CLIPS, step=1, label="Effort", info="The work of so many clips", scale=2
        )
    with gr.Accordion("Other settings", open=False):
        with gr.Row():
            search = gr.Textbox("auto", label="Search", info="Such as best-of:16, paper or beam:16/4@32")
            avoid = gr.Textbox("", label="Avoid", info="Sounds that count against a clip")
        with gr.Row():
            temperature = gr.Number(sampling.temperature, label="Temperature", min_width=110)
            top_k = gr.Number(sampling.top_k, label="Top-k", precision=0, min_width=110)
            top_p = gr.Number(sampling.top_p, label="Top-p", min_width=110)
            guidance = gr.Number(sampling.guidance, label="Guidance", visible=generator.has_guidance, min_width=110)
    return [prompt, duration, effort, seed, search, avoid, temperature, top_k, top_p, guidance]


class _Results:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf, self._sides = shelf, []
        self.status, self.takes = gr.HTML(elem_id="status", min_height=56), gr.State([])
        with gr.Column(visible=False) as self._whole:
            with gr.Row():
                for name in ("guided", "unguided"):
                    with gr.Column(min_width=300):
                        sound, picture = player(name, name.capitalize()), _picture()
                        self._sides.append((sound, picture, gr.HTML(elem_id=f"{name}-figures")))
            self._search = _picture("search")
            with gr.Row():
                self.more, self.extend = gr.Button("Another take"), gr.Button("Extend this take")
            self.choice = gr.Radio(
                label="Takes", info="Extending adds the duration above, and follows the prompt above."
            )
        self.parts = [self.status, self.takes, self.choice, self._whole, self._search]
        self.parts += [part for side in self._sides for part in side]

    def add(self, earlier: list[Take], take: Take) -> Updates:
        kept = [*(one for one in earlier if one.label != take.label), take][-_MOST_TAKES:]
        choice = gr.Radio([one.label for one in kept], value=take.label)
        return {self.takes: kept, self.choice: choice} | self.pick(kept, take.label)

    def pick(self, takes: list[Take], label: str) -> Updates:
        if not (take := _chosen(takes, label)):
            return {self.status: as_mistake(_GONE)}
        updates: Updates = {
            self.status: as_text(take.guided.prompt, "asked") + "".join(map(as_text, take.guided.notes)),
            self._whole: gr.Column(visible=True),
            self._search: self._shelf.put("search.png", take.search_picture),
        }
        for (sound, picture, figures), side in zip(self._sides, take.sides, strict=True):
            updates |= {sound: self._shelf.put(side.name, side.sound), figures: as_text(side.figures)}
            updates[picture] = self._shelf.put("sound.png", side.picture)
        return updates


def _picture(name: str | None = None) -> gr.Image:
    return gr.Image(show_label=False, interactive=False, buttons=[], elem_classes="picture", elem_id=name)
