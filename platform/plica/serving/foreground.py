"""Serve on a private Ray for as long as this process runs."""

import signal
import tempfile
import time
from collections.abc import Callable, Sequence

from plica.cluster.connect import connected
from plica.serving.access import token_digest
from plica.serving.deploy import LOOPBACK, by_name, deploy, refuse_busy_port, take_down
from plica.serving.options import Options
from plica.storage import Location


def serve_until_stopped(
    bundles: Sequence[Location], port: int, options: Options, on_ready: Callable[[list[str]], None]
) -> None:
    """Returns after Ctrl-C, SIGTERM or a closed terminal, with every process ended."""
    by_name(bundles)  # mistakes are reported before Ray takes its seconds
    token_digest(options.token_file)
    refuse_busy_port(LOOPBACK, port)
    _interrupt_on_signals()
    try:
        with tempfile.TemporaryDirectory(prefix="plica-") as store, connected(private=True):
            _interrupt_on_signals()  # Ray has set its own handler
            urls = deploy(bundles, port=port, options=options.model_copy(update={"store": store}))
            try:
                on_ready(urls)
                while True:
                    time.sleep(1)
            finally:
                take_down(urls)
    except KeyboardInterrupt:
        pass


def _interrupt_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, signal.default_int_handler)
