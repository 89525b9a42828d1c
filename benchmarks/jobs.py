"""Times whole jobs on SafetyPointGoal1-v0, for docs/results.md. Their verdicts follow the table.

python benchmarks/jobs.py --against ../released     # short jobs, beside another checkout
python benchmarks/jobs.py --large                   # the jobs at their default sizes
"""

import tempfile

from commands import ROOT, going_on, options, print_header, print_row, timed

SWEEP = "flip risk=chance risk.budget=25 levels=6"
SHIELD = "train shield=barrier risk=chance"
SHORT = ["train steps=4e6", f"{SWEEP} risk.limit=0.3 steps=2e6 threads=2", f"{SHIELD} risk.limit=0.1 steps=3e6"]
LARGE = [
    *(f"{SWEEP} risk.limit=0.05 threads={threads}" for threads in (2, 1)),
    f"{SHIELD} risk.limit=0.01",
    *(f"train steps=4e6 seed={seed}" for seed in range(3)),
]


def main():
    args, verdicts = options(__doc__).parse_args(), []
    print_header(args.against)
    for job in (job for job in (LARGE if args.large else SHORT) if args.only in job):
        with going_on():
            timings = []
            for checkout in filter(None, [ROOT, args.against]):
                with tempfile.TemporaryDirectory() as folder:
                    seconds, memory, output = timed(*job.split(), cwd=folder, checkout=checkout)
                timings.append((seconds, memory))
                verdicts.append(f"\n{checkout.name}: flipsafe {job}\n{output.splitlines()[-1]}")
            print_row(f"`{job}`", timings)
    print(*verdicts, sep="\n")


if __name__ == "__main__":
    main()
