"""Prints the totals of `gpureport fleet` for a compacted store, as JSON. Run it with spark-submit."""

import argparse
import json
import re
import sys
from datetime import datetime, timedelta
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

KEYS = ["user", "account", "partition", "namespace", "node", "orchestrator", "cluster", "card"]


def start_of(text: str) -> int:
    """Unix microseconds of an ISO date or time, which is local unless it has a zone."""
    return round(datetime.fromisoformat(text).timestamp() * 1e6)


def end_of(text: str) -> int:
    """As an end, a bare date includes its day."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        text = (datetime.fromisoformat(text) + timedelta(days=1)).isoformat()
    return start_of(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="the store's directory or URL, which every worker must see")
    parser.add_argument("--by", choices=KEYS, default="user")
    parser.add_argument("--since", type=start_of, default=0, metavar="WHEN", help="2026-03-01, or 2026-03-01T14:30")
    parser.add_argument("--until", type=end_of, default=2**62, metavar="WHEN")
    options = parser.parse_args()
    if options.since >= options.until:
        parser.error("--since is not before --until")

    spark = SparkSession.builder.appName("gpuwrap fleet").getOrCreate()
    store = re.sub(r"([\\*?\[\]{}])", r"\\\1", options.store)  # Spark takes a path as a glob
    for table in ("runs", "usage"):
        try:
            spark.read.parquet(f"{store}/*/_summaries/month=*/{table}.parquet").createOrReplaceTempView(table)
        except AnalysisException as error:
            sys.exit(f"cannot read the summaries in {options.store}; has gpureport compact run there?\n{error}")

    query = Path(__file__).with_name("fleet.sql").read_text()
    arguments = {"group_by": f"`{options.by}`", "since_us": options.since, "until_us": options.until}
    total, groups = None, []
    for row in spark.sql(query, arguments).collect():
        usage = row.asDict()
        if usage.pop("is_total"):
            del usage["key"]
            total = usage
        else:
            groups.append(usage)
    print(json.dumps({"by": options.by, "total": total, "groups": groups}, indent=2))


if __name__ == "__main__":
    main()
