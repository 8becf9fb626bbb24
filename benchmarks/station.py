"""The station's own speed, each figure beside a floor that is measured in the same run. `make bench` runs it.

    python benchmarks/station.py [MEASURE...]

The agent is a shell script that ends at once. It exits 1 if a figure misses its bar.
"""

import sys

from backlogs import large, verbs
from checkout import checkout
from drain import drain, growth, train
from evidence import evidence
from resident import flood, reaction, sleepers

MEASURES = {
    measure.__name__: measure
    for measure in (drain, train, checkout, evidence, verbs, large, reaction, sleepers, flood, growth)
}
ROW = "{:<48}{:>9}{:>8}  {:<30}{}"


def amount(value, unit):
    return f"{value:.{0 if value >= 10 or not unit else 1 if value >= 1 else 2}f} {unit}".strip()


def row(figure):
    times = f"{figure.value / figure.floor:.2f}x" if figure.floor else ""
    floor = f"{amount(figure.floor, figure.unit)}, {figure.floor_is}" if figure.floor else ""
    bar = "" if figure.most is None else f"{figure.most} {figure.unit}".strip()
    bar = f"{figure.most_times}x" if figure.most_times else bar
    return ROW.format(
        figure.work, amount(figure.value, figure.unit), times, floor, bar + " MISSED" * (not figure.holds)
    )


def main(names):
    if unknown := set(names) - set(MEASURES):
        return f"No measure is called {unknown.pop()}. Use any of: {', '.join(MEASURES)}."
    print(ROW.format("", "Measured", "Ratio", "Floor", "Bar"))
    missed = False
    for name in names or MEASURES:
        for figure in MEASURES[name]():
            print(row(figure), flush=True)
            missed |= not figure.holds
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
