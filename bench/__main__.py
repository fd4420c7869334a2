"""Times Foldline against named baselines, and checks the result of every timed run.

`cargo xtask bench` builds, installs and starts all that this needs. To run it directly, set DATABASE_URL (a
superuser), KAFKA_BROKERS, ELASTICSEARCH_URL and REDIS_URL to idle servers on this Linux machine, and have psql and
pgbench on the PATH. The race also needs a JDK there, --peer-jars, and wal_level=logical. Each run makes a database and
a namespace of its own, and removes them.
"""

import argparse
import gc
import json
import os
import platform
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

import psutil

from .measures import MEASURES
from .options import Options

SERVERS = ("DATABASE_URL", "KAFKA_BROKERS", "ELASTICSEARCH_URL", "REDIS_URL")


def absolute(path: str) -> Path:
    return Path(path).resolve()


def arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:10}{measure.__doc__}" for name, measure in MEASURES.items())
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"measures:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help="default: all")
    parser.add_argument("--bin", type=absolute, required=True, help="the folder of Foldline's binaries")
    parser.add_argument("--file", type=absolute, help="events as `foldline export` writes them; default: generated")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every generated size and duration")
    parser.add_argument("--json", type=absolute, default="target/bench.json", help="default: %(default)s")
    parser.add_argument("--peer-jars", type=absolute, help="the folder of the dependencies of bench/peer/pom.xml")
    args = parser.parse_args()
    args.measures = args.measures or list(MEASURES)
    if unknown := [name for name in args.measures if name not in MEASURES]:
        parser.error(f"there is no measure {unknown[0]!r}; choose from {', '.join(MEASURES)}")
    if unset := [name for name in SERVERS if name not in os.environ]:
        parser.error(f"set {', '.join(unset)}, or use `cargo xtask bench`")
    if "race" in args.measures and not args.peer_jars:
        parser.error("the race needs --peer-jars")
    if not args.scale > 0:
        parser.error("--scale must be above 0")
    if args.file and not args.file.is_file():
        parser.error(f"there is no file {args.file}")
    return args


def main() -> int:
    args = arguments()
    # A collection that walks the expected rows would stall a stopwatch.
    gc.disable()
    report: dict[str, Any] = {
        "machine": {
            "system": platform.platform(),
            "cores": os.cpu_count(),
            "memoryGiB": round(psutil.virtual_memory().total / 2**30),
        },
        "file": args.file and args.file.name,
        "scale": args.scale,
        "measures": {},
        "failed": [],
    }
    args.json.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="foldline-bench-") as work:
        options = Options(args.bin, args.file, args.scale, args.peer_jars, Path(work))
        for name in args.measures:
            print(name, flush=True)
            started, figures = time.monotonic(), report["measures"].setdefault(name, [])
            try:
                for figure in MEASURES[name](options):
                    print(f"  {figure}", flush=True)
                    figures.append(figure.as_json())
            except Exception:  # noqa: BLE001 - the other measures are still worth having.
                traceback.print_exc()
                report["failed"].append(name)
            print(f"  ({time.monotonic() - started:.0f} s)", flush=True)
            args.json.write_text(json.dumps(report, indent=2) + "\n")
            gc.collect()
    print(f"Wrote {args.json}. Failed: {', '.join(report['failed']) or 'none'}.")
    return 1 if report["failed"] else 0


sys.exit(main())
