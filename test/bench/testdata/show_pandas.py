"""The usual figures for each GPU, from a folder of CSV files. usage: show_pandas.py DIR"""

import sys
from pathlib import Path

import pandas as pd

COLUMNS = ["uuid", "gpu_util_pct", "mem_used_mib", "power_w", "energy_j"]


def main(folder: Path) -> None:
    rows = pd.concat(pd.read_csv(path, usecols=COLUMNS) for path in sorted(folder.glob("*.csv")))
    figures = rows.groupby("uuid").agg(
        samples=("uuid", "size"),
        gpu_util_pct=("gpu_util_pct", "mean"),
        mem_used_peak_mib=("mem_used_mib", "max"),
        power_w=("power_w", "mean"),
        energy_j=("energy_j", "sum"),
    )
    figures.to_csv(sys.stdout, header=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
