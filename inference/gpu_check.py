"""Does each kind of fit give on a device what it gives on the CPU, and how much sooner?

    python inference/gpu_check.py [--device cuda] [--out out/gpu-check.md] [--only NAME ...]

It needs no network and no installation: what this Python lacks comes from the wheels of `gpu_wheels.py`.
All data is simulated. Each result is written as it comes, and a failure does not stop the others.
"""

import argparse
import platform
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

from gpu_wheels import ROOT, WHEELS, unpack_what_is_lacking


def check(args: argparse.Namespace, borrowed: list[str]) -> bool:
    import torch
    from _gpu_cases import COMPARED, TIMED, compare

    if unknown := set(args.only or ()) - {*COMPARED, *TIMED}:
        sys.exit(f"There is no {sorted(unknown)}. The checks are {[*COMPARED, *TIMED]}.")
    if args.device != "cpu" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU. To try the check itself, pass DEVICE=cpu.")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.write_text("", encoding="utf-8")

    def write(line: str) -> None:
        print(line, flush=True)
        with args.out.open("a", encoding="utf-8") as file:
            file.write(line + "\n")

    name = "the CPU" if args.device == "cpu" else torch.cuda.get_device_name(args.device)
    write(f"# {name}\n\nPython {platform.python_version()}, torch {torch.__version__}.")
    write(f"From wheels: {', '.join(borrowed) or 'nothing'}.\n")
    write("| check | passed | result |\n| --- | --- | --- |")
    passes = []
    for name in args.only or (*COMPARED, *TIMED):
        try:
            if name in COMPARED:
                passed, result = compare(name, args.device)
            else:
                times = {own: TIMED[name](own, args.quick) for own in dict.fromkeys((args.device, "cpu"))}
                passed, result = True, "; ".join(f"{own}: {seconds:.1f} s" for own, seconds in times.items())
        except Exception as error:
            traceback.print_exc()
            passed, result = False, repr(error)[:200]
        passes.append(passed)
        write(f"| {name} | {'yes' if passed else 'NO'} | {result} |")
    return all(passes)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--wheels", type=Path, default=WHEELS)
    parser.add_argument("--out", type=Path, default=ROOT / "out" / "gpu-check.md")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--quick", action="store_true", help="time tiny sizes, to show that it runs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        borrowed = unpack_what_is_lacking(args.wheels, Path(folder))
        sys.path[:0] = [str(ROOT), folder]
        sys.exit(0 if check(args, borrowed) else "Some checks failed.")


if __name__ == "__main__":
    main()
