"""`serve()`: starts the page, and keeps Gradio to what the page needs."""

import gc
import os
import re
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from plancritic.errors import PlancriticError
from plancritic.extras import import_extra
from plancritic.files import Name, user_path
from plancritic.generators.find import Model
from plancritic.options import check_number
from plancritic.page.shelf import Shelf
from plancritic.page.studio import Studio
from plancritic.pipeline import load
from plancritic.rewards.find import AnyReward
from plancritic.study.pairs import Study
from plancritic.terminal import say

_LOOPBACK = ("127.0.0.1", "localhost")
_MOST_SESSIONS = 200
_STYLE = """
.gradio-container { width: 100%; max-width: 1100px !important; margin: auto; }
.said { overflow-wrap: anywhere; white-space: pre-line; }
.mistake { color: var(--error-icon-color) !important; font-weight: 600; }
.html-container { padding: 0 !important; }
#search img { max-height: 400px; }
@media (max-width: 600px) { .app { padding: 12px !important; } }
.asked { font-size: 1.4em; font-weight: 600; }
.picture img { background: white; }
"""


def serve(
    *,
    port: int = 7860,
    host: str = _LOOPBACK[0],
    study: Name | None = None,
    model: Model | None = None,
    reward: AnyReward | None = None,
    critic: Name | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> None:
    """Serve the page until interrupted. Given an evaluation's folder as `study`, serve its blind pairs instead."""
    port = check_number("port", port, int, 1, 65_535)
    with _private_gradio() as (gradio, shelf), ExitStack() as stack:
        from plancritic.page.generating import generating_page
        from plancritic.page.voting import voting_page

        if study is None:
            pipeline = load(model, reward=reward, critic=critic, device=device, precision=precision)
            page = generating_page(stack.enter_context(closing(Studio(pipeline))), shelf)
        else:
            page = voting_page(Study(user_path(study)), shelf)
        address = _launch(gradio, page, host, port, shelf.folder)
        gc.freeze()  # So that a collection after each request need not walk all that is loaded.
        say(f"Serving on {address}" + ", to anyone who can reach this machine" * (host not in _LOOPBACK))
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the clips are cleared away then too.
        try:
            with suppress(KeyboardInterrupt):
                threading.Event().wait()
        finally:
            page.close(verbose=False)


@contextmanager
def _private_gradio() -> Iterator[tuple[Any, Shelf]]:
    with (
        tempfile.TemporaryDirectory(prefix="plancritic-") as folder,
        patch.dict(os.environ, GRADIO_TEMP_DIR=folder, GRADIO_ANALYTICS_ENABLED="False"),
    ):
        yield import_extra("gradio", "page", "The page"), Shelf(Path(folder).resolve())


def _launch(gradio: Any, page: Any, host: str, port: int, folder: Path) -> str:
    from starlette.middleware import Middleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    theme = gradio.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])
    guards = [Middleware(_OwnFilesOnly, folder)]
    # Or a web site could reach a loopback server by pointing its own name at it.
    guards += [Middleware(TrustedHostMiddleware, _LOOPBACK)] * (host in _LOOPBACK)
    try:
        _, address, _ = page.launch(
            server_name=host,
            server_port=port,
            app_kwargs={"middleware": guards},
            theme=theme.set(body_text_color_subdued="*neutral_500"),
            css=_STYLE,
            footer_links=[],
            state_session_capacity=_MOST_SESSIONS,
            prevent_thread_lock=True,
            quiet=True,
            **dict.fromkeys(("share", "inline", "ssr_mode", "mcp_server", "enable_monitoring", "run_history"), False),
        )
    except OSError as error:
        raise PlancriticError(f"Cannot listen on {host}:{port}. If that port is taken, choose another.") from error
    return str(address)


class _OwnFilesOnly:
    """Gradio would also take uploads, and fetch other sites' files for whoever asks."""

    def __init__(self, app: Any, folder: Path) -> None:
        self._app, self._folder = app, folder

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from starlette.responses import PlainTextResponse

        asked = re.search(r"/gradio_api/(?:file[=/](.*)|upload|proxy)", scope.get("path", ""), re.DOTALL)
        allowed = not asked or Path(os.path.normpath(asked[1] or "")).is_relative_to(self._folder)
        await (self._app if allowed else PlainTextResponse("Not allowed.", 403))(scope, receive, send)
