"""One thin file per stage of dvc.yaml: read, call, write."""

from importlib import import_module

from leafclick import compute, config


def run(name: str, *arguments: str) -> None:
    settings = config.load()
    limits = settings.section("compute", compute.ComputeConfig)
    with compute.limited(limits.cores, limits.memory):
        import_module(f"leafclick.stages.{name}").main(settings, *arguments)
