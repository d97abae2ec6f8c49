"""Writes Parquet and CSV with PyArrow, reads them back, and joins, groups and sorts the rows."""

import sys

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from bench.harm.idle import idle_then_print

_ORDERS, _CUSTOMERS = 3_000_000, 100_000


def main() -> None:
    pa.set_cpu_count(int(sys.argv[1]))
    pick = np.random.default_rng(0)
    # Whole numbers, since a sum of floats would depend on the order in which threads finish.
    orders = pa.table(
        {
            "customer": pick.integers(_CUSTOMERS, size=_ORDERS),
            "cents": pick.integers(10_000, size=_ORDERS),
            "day": pick.integers(365, size=_ORDERS),
        }
    )
    towns = [f"town {number % 997}" for number in range(_CUSTOMERS)]
    customers = pa.table({"customer": range(_CUSTOMERS), "town": towns})

    stored, text = pa.BufferOutputStream(), pa.BufferOutputStream()
    parquet.write_table(orders, stored, row_group_size=100_000)
    csv.write_csv(orders.slice(0, _ORDERS // 2), text)
    orders = pa.concat_tables(
        [parquet.read_table(stored.getvalue()), csv.read_csv(text.getvalue())]
    )
    large = orders.filter(compute.field("cents") > 2000).join(customers, "customer")
    totals = large.group_by(["town", "day"]).aggregate([("cents", "sum")])
    totals = totals.sort_by([("town", "ascending"), ("day", "ascending")])
    idle_then_print(totals["cents_sum"].to_numpy(), np.sort(large["cents"].to_numpy()))


if __name__ == "__main__":
    main()
