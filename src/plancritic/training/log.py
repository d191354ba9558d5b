"""A run's figures, for TensorBoard."""

import time
from collections.abc import Mapping
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from plancritic.files import writing


class Log:
    """It writes at once: the usual writer's thread dies on a full disk, and training then waits for ever."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self._folder = folder
        with writing(folder):
            self._writer = EventsWriter(str(folder / "events"), f".{first_step:09}")
            # TensorBoard then drops what a stopped run logged after its last checkpoint.
            start = Event(step=first_step, wall_time=time.time(), session_log=SessionLog(status=SessionLog.START))
            self._writer.write_event(start)

    def add(self, step: int, figures: Mapping[str, float]) -> None:
        with writing(self._folder):
            for name, value in figures.items():
                self._writer.write_event(Event(step=step, wall_time=time.time(), summary=scalar(name, value)))
            self._writer.flush()

    def close(self) -> None:
        with writing(self._folder):
            self._writer.close()
