"""Commands of the online loop."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from leafclick.cli import logs

app = typer.Typer()
stream = typer.Typer(help="Run the online loop live, on Redis Streams.", no_args_is_help=True)
app.add_typer(stream, name="stream")

LOCAL = "redis://127.0.0.1:6379"
Address = Annotated[
    str, Option("--redis", envvar="LEAFCLICK_REDIS", help="The server, as a redis:// address.")
]
Name = Annotated[str, Option(help="The loop's name, which begins each of its keys.")]
Shards = Annotated[int, Option(min=1, help="How many joiners share the events.")]
EventTime = Annotated[str | None, Option(help="The column with the time, if it is not `time`.")]
Window = Annotated[str, Option(help="How long an impression waits for its click.")]


@app.command()
def join(
    impressions: Annotated[Path, Argument(help="A file with request_id, time and features.")],
    clicks: Annotated[Path, Argument(help="A file with request_id and time.")],
    output: Annotated[Path, Option("--output", "-o", help="The Parquet file to write.")],
    window: Window = "10m",
    time: EventTime = None,
    time_format: logs.TimeFormat = None,
    time_of_day: logs.TimeOfDay = None,
    zone: logs.Zone = None,
    encoding: logs.Encoding = None,
    decimal: logs.Decimal = None,
    quoting: logs.Quoting = None,
) -> None:
    """Label impressions with the clicks that follow them within a window."""
    from leafclick.commands.join import join
    from leafclick.logs.inference.hints import Hints

    join(impressions, clicks, window, output, Hints.among(locals()))


@app.command("demo")
def site_demo(
    folder: Annotated[Path, Argument(help="A new folder for its model and its deployment.")],
    hours: Annotated[int, Option(min=1, max=24, help="Of simulated traffic.")] = 6,
) -> None:
    """Run a simulated news site on `serve --log` and hourly updates. It needs no Redis."""
    from leafclick.commands.site_demo import demo

    demo(folder, hours)


@stream.command()
def replay(
    log: Annotated[Path, Argument(help="A file of impressions, or a log with a label.")],
    clicks: Annotated[Path | None, Argument(help="A file of clicks.")] = None,
    label: Annotated[str | None, Option(help="The log's label column.")] = None,
    shards: Shards = 1,
    speed: Annotated[
        float | None, Option(help="Seconds of the log per second. Without it, no pauses.")
    ] = None,
    address: Address = LOCAL,
    name: Name = "leafclick",
    time: EventTime = None,
    time_format: logs.TimeFormat = None,
    time_of_day: logs.TimeOfDay = None,
    zone: logs.Zone = None,
    encoding: logs.Encoding = None,
    decimal: logs.Decimal = None,
    quoting: logs.Quoting = None,
) -> None:
    """Write recorded impressions and clicks into the streams, then mark their end."""
    from leafclick.commands.stream import replay
    from leafclick.logs.inference.hints import Hints
    from leafclick.stream.live.broker import Broker

    replay(log, clicks, label, shards, speed, Broker(address, name), Hints.among(locals()))


@stream.command()
def joiner(
    shard: Annotated[int, Option(min=0, help="Which shard this process is, from 0.")] = 0,
    shards: Shards = 1,
    window: Window = "10m",
    disorder: Annotated[str, Option(help="How far out of order events may arrive.")] = "1m",
    patience: Annotated[
        str, Option(help="How long to wait for a silent click stream before going on.")
    ] = "1m",
    capacity: Annotated[int, Option(min=1, help="The most impressions held at once.")] = 1_000_000,
    address: Address = LOCAL,
    name: Name = "leafclick",
) -> None:
    """Join one shard's impressions and clicks, continuing from its last commit."""
    from leafclick.commands.stream import joiner
    from leafclick.stream.live.broker import Broker

    joining = {"window": window, "disorder": disorder, "capacity": capacity}
    joiner(shard, shards, joining, patience, Broker(address, name))


@stream.command()
def trainer(
    model: Annotated[Path, Argument(help="A saved model with trees, such as artifacts/hybrid.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder to publish models in.")],
    learner: Annotated[Literal["sgd", "bopr"], Option(help="How the layer learns.")] = "sgd",
    rate: Annotated[
        float | None, Option(help="SGD's alpha or BOPR's prior variance, summed over the trees.")
    ] = None,
    coverage_correction: Annotated[
        bool, Option(help="Allow for the clicks that the joiners miss.")
    ] = True,
    publish_every: Annotated[str, Option(help="The time between published models.")] = "1m",
    address: Address = LOCAL,
    name: Name = "leafclick",
) -> None:
    """Keep a model fresh on the joined rows, continuing from the last commit."""
    from leafclick.commands.trainer import trainer
    from leafclick.stream.live.broker import Broker

    learning = {"learner": learner, "rate": rate, "coverage_correction": coverage_correction}
    trainer(model, output, learning, publish_every, Broker(address, name))


@stream.command()
def accept(address: Address = LOCAL, name: Name = "leafclick") -> None:
    """Reconnect the trainer, taking the click rate that disconnected it as real."""
    from leafclick.commands.trainer import accept
    from leafclick.stream.live.broker import Broker

    accept(Broker(address, name))


@stream.command()
def demo(folder: Annotated[Path, Argument(help="A new folder for its files and models.")]) -> None:
    """Run the whole loop on a simulated day with a click outage, on a Redis server of its own."""
    from leafclick.commands.demo import demo

    demo(folder)
