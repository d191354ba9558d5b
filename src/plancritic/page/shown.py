"""How both pages show text and mistakes."""

import html

import gradio as gr


def as_text(text: str, style: str = "") -> str:
    """For `gr.HTML`."""
    return f'<p class="said {style}">{html.escape(text)}</p>'


def as_mistake(problem: object) -> str:
    return f'<p class="said mistake" role="alert">{html.escape(str(problem))}</p>'


def player(name: str, label: str, download: bool = True) -> gr.Audio:
    return gr.Audio(
        label=label, interactive=False, editable=False, buttons=["download"] if download else [], elem_id=name
    )
