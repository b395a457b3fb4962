import argparse
import os
from importlib import import_module

PARTS = [
    "serving",
    "server",
    "http_stacks",
    "release",
    "pipeline",
    "online",
    "growth",
    "cluster",
    "updating",
    "hourly",
    "side_tables",
    "steps",
    "joiner",
    "coverage",
    "accuracy",
    "shortcuts",
    "headlines",
    "text",
    "closed_loop",
    "mechanisms",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print each benchmark as a Markdown table.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    os.environ["OMP_WAIT_POLICY"] = "passive"  # idle threads must not spin through the next timing
    for part in parts:
        module = import_module(f"benchmarks.{part}")
        print(f"## {part}\n\n{module.__doc__.splitlines()[0]}\n", flush=True)
        module.main()
        print()
